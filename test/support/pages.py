"""Reading the HTML report."""

import json
from html.parser import HTMLParser
from pathlib import Path

from commands import result_of


class Page(HTMLParser):
    """A report, as a browser would take it."""

    def __init__(self, *arguments):
        super().__init__()
        self.result, self.tags, self.text = result_of("report", *arguments), [], ""
        self.feed(Path(self.result["path"]).read_text())
        self.text = " ".join(self.text.split())
        self.numbers = json.loads(Path(self.result["numbers"]).read_text())
        self.runs = self.numbers["runs"]
        self.figures = {Path(file).stem for file in self.result["figures"]}

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]
