"""What Onward knows about test runners: how to read their output, and which files decide their verdict."""

from onward.proof.detect import detect_check
from onward.proof.paths import Trees, is_test_code, matches
from onward.proof.protection import gutted, restorations
from onward.proof.reading import read_run
from onward.proof.written import CheckFiles, sort_check_files

__all__ = [
    "CheckFiles",
    "Trees",
    "detect_check",
    "gutted",
    "is_test_code",
    "matches",
    "read_run",
    "restorations",
    "sort_check_files",
]
