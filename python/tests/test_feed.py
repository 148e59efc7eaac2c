"""A node's public feed, as a feed reader takes it."""

import feedparser
import httpx
from nodes import until

ALERT = (
    "<alert xmlns='urn:oasis:names:tc:emergency:cap:1.2'>"
    "<info><headline>Föhn &amp; &lt;b>wind</headline></info></alert>"
)


def test_feedparser_reads_it(launch, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    running = launch()
    with httpx.Client(base_url=f"{running.url}/v1", headers=running.headers, trust_env=False) as api:
        api.put("subscriptions/alerts", json={"xpath": "/alert", "public": True}).raise_for_status()
        api.post("documents", content=ALERT).raise_for_status()
        until(lambda: api.get("subscriptions/alerts").json()["last_seq"] == 1)

    url = f"{running.url}/v1/subscriptions/alerts/feed"
    feed = feedparser.parse(url)
    assert (feed.bozo, feed.version) == (False, "atom10")
    [entry] = feed.entries
    assert (entry.title, entry.links[0].type) == ("Föhn & <b>wind", "application/cap+xml")
    assert httpx.get(entry.links[0].href, trust_env=False).content == ALERT.encode()
    assert feedparser.parse(url, etag=feed.etag).status == 304
