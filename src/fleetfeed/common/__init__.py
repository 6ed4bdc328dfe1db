"""What every layer uses: checks of arguments, forks, background work, metrics and progress."""
