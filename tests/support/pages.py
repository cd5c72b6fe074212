"""Reading the HTML that we write."""

import shutil
import subprocess
from html.parser import HTMLParser

from support.requirements import require

MARKUP = '"></style></title><script>document.body.remove()</script><img src=x>{{7*7}}'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def as_a_browser_sees(page):
    """The page's HTML after headless Chromium has loaded it and run any script in it."""
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    require(chromium, "Install Chromium.")
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    profile = f"--user-data-dir={page.parent}/browser"
    command = [chromium, "--headless", "--no-sandbox", profile, *offline, "--dump-dom"]
    return subprocess.run(
        [*command, page.as_uri()], capture_output=True, check=True
    ).stdout.decode()
