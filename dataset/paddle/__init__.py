"""What exists for programs written for PaddlePaddle."""
