import ast

from tests.helpers import ROOT


def lacks_an_encoding(call):
    """Python then takes the locale's, which on Windows is not UTF-8."""
    name = getattr(call.func, "attr", None)
    keywords = {keyword.arg for keyword in call.keywords}
    is_text = name in ("read_text", "write_text") or (name in ("run", "Popen") and "text" in keywords)
    return is_text and "encoding" not in keywords


def test_the_package_names_the_encoding_of_all_text():
    assert lacks_an_encoding(ast.parse("path.read_text(errors='replace')").body[0].value)
    found = [
        f"{path}:{node.lineno}"
        for path in [ROOT / "dev.py", *(ROOT / "splicer").rglob("*.py")]
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and lacks_an_encoding(node)
    ]
    assert not found
