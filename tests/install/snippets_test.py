"""The code in the library's manual is code that is compiled and run."""
import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def unindented(text: str) -> str:
    return "\n".join(line.strip() for line in text.splitlines())


class SnippetsTest(unittest.TestCase):
    def test_every_snippet_comes_from_an_example(self) -> None:
        files = (path for path in (ROOT / "examples/library").iterdir() if path.is_file())
        examples = unindented("".join(path.read_text("utf-8") for path in files))
        pages = (ROOT / "docs" / name for name in ("library.md", "composition.md"))
        manual = "".join(page.read_text("utf-8") for page in pages)
        snippets = re.findall(r"```(?:cpp|cmake)\n(.*?)```", manual, re.DOTALL)
        self.assertTrue(snippets)
        for snippet in snippets:
            self.assertTrue(unindented(snippet) in examples, f"not in an example:\n{snippet}")


if __name__ == "__main__":
    unittest.main()
