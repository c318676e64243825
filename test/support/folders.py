"""Where the tests find files."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
CONFIGS = ROOT / "config"
SAMPLES = ROOT / "test" / "samples"
# Other projects' files are not in the repository. Their tests skip where these are absent.
REAL_DATA = ROOT.parent / "shared" / "data"
TROUBLES = REAL_DATA / "troubles"
