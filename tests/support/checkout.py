"""Where things are in the checkout."""

from pathlib import Path

SUPPORT = Path(__file__).parent
ROOT = SUPPORT.parent.parent
FIXTURES = ROOT / "tests/fixtures"
