"""The files in a build's folder."""

SPLICED_FILE = "spliced.ptx"
BITCODE_FILE = "extra.bc"
SHIPPED_FILES = (SPLICED_FILE, BITCODE_FILE)  # what ZLUDA is given, and what a verdict is about
FINAL_LISTING_FILE = "spliced.ptx.s"  # no cut's name has a dot
REPORT_FILE = "report.json"
VERDICT_FILE = "verdict.json"
STAGE_FILE = "stage.txt"  # a shader's line for rr.txt
# An oracle adds these.
PROBE_FILE = "probes.json"
PAYLOAD_FILE = "probes.bin"

CODE_OBJECT_SUFFIX = ".hsaco"


def code_object_name(entry: str) -> str:
    return entry[:200] + CODE_OBJECT_SUFFIX


def source_name(cut: str) -> str:
    return f"{cut}.hip"


def header_name(cut: str) -> str:
    return f"{cut}.h"


def prep_source_name(cut: str) -> str:
    return f"{cut}.prep.hip"
