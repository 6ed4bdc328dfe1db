"""The fleet as a trainer uses it: joining, collective calls and sending a shuffle."""
