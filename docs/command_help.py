"""An MkDocs hook that ends the page of commands with each one's --help."""

import subprocess
import sys

from typer.main import get_command

from diffstate.cli.main import app


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri != "commands.md":
        return markdown
    for name in get_command(app).commands:
        text = subprocess.check_output([sys.executable, "-m", "diffstate", name, "--help"], text=True)
        markdown += f"\n## {name}\n\n```text\n{text}```\n"
    return markdown
