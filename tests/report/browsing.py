"""Opening a page in Chromium."""

HOSTILE = """</title></summary><script>document.title='ran'</script><img src="x.png"> `a` {{7*7}} $\\no{$"""


def visit(browser, path):
    """The tab, and everything but itself that the page asked for or complained of."""
    tab, seen = browser.new_page(offline=True, viewport={"width": 1060, "height": 800}), []
    tab.on("request", lambda request: seen.append(request.url))
    tab.on("console", lambda message: seen.append(message.text))
    tab.goto(path.as_uri())
    return tab, [each for each in seen if each != path.as_uri()]
