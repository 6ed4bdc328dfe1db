"""Where things are in the checkout."""

from pathlib import Path

SUPPORT = Path(__file__).parent
ROOT = SUPPORT.parent.parent
FIXTURES = ROOT / "tests/fixtures"
# `make peers` puts Paddle 2.6 here. First on a path, it hides Paddle 3.
PADDLE_2 = str(ROOT / "build/paddle2")
