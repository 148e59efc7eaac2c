//! The document that an entry of a feed embeds or links to.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use netx::{Split, internal::context_now};
use netx_xpath::{
    Document, Filter, Limits,
    roxmltree::{NS_XML_URI, Node},
    select, self_describing,
};
use reqwest::Url;

use super::fetch::{Body, Fetcher};

/// An element, or escaped XML under an XML type.
static EMBEDDED: LazyLock<Filter> = LazyLock::new(|| {
    let xpath = "/*/(content[not(contains(@type, 'html'))]/*[*] | alert[*] | content[contains(@type, 'xml')][not(*)])";
    Filter::compile(&xpath.into(), &Limits::default()).expect("it is valid")
});

/// How likely a link is to lead to the document. The least is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Cap,
    Xml,
    NamedAsXml,
    Untyped,
}

fn rank(media_type: Option<&str>, url: &Url) -> Option<Rank> {
    let media_type =
        media_type.map(|text| text.split(';').next().unwrap_or(text).trim().to_ascii_lowercase());
    let path = url.path().to_ascii_lowercase();
    match media_type.as_deref().and_then(|it| it.split_once('/')).map(|(_, subtype)| subtype) {
        Some("cap+xml" | "common-alerting-protocol+xml") => Some(Rank::Cap),
        Some("xhtml+xml" | "atom+xml" | "rss+xml" | "svg+xml" | "vnd.google-earth.kml+xml") => None,
        Some(subtype) if subtype.ends_with("xml") => Some(Rank::Xml),
        _ if path.ends_with(".xml") || path.ends_with(".cap") => Some(Rank::NamedAsXml),
        subtype => subtype.is_none().then_some(Rank::Untyped),
    }
}

fn resolve(node: Node, reference: &str, feed: &Url) -> Option<Url> {
    let bases = Vec::from_iter(node.ancestors().filter_map(|it| it.attribute((NS_XML_URI, "base"))));
    let url = bases
        .into_iter()
        .rev()
        .chain([reference])
        .try_fold(feed.clone(), |base, next| base.join(next.trim()).ok())?;
    matches!(url.scheme(), "http" | "https").then_some(url)
}

fn links(entry: Node, feed: &Url) -> Vec<(Rank, Url)> {
    let link = |node: Node| {
        let reference = match (node.tag_name().name(), node.attribute("rel")) {
            ("link", Some("edit" | "license" | "replies")) => None,
            ("link", _) => node.attribute("href").or(node.text()),
            ("enclosure", _) => node.attribute("url"),
            ("content", _) => node.attribute("src"),
            _ => None,
        };
        let url = resolve(node, reference.filter(|it| !it.trim().is_empty())?, feed)?;
        Some((rank(node.attribute("type"), &url)?, url))
    };
    entry.children().filter_map(link).collect()
}

/// Whether an entry stands for a CAP message.
pub(super) fn leads_to_cap(entry: &[u8], feed: &Url) -> bool {
    Document::parse(entry, &Limits::default()).is_ok_and(|document| {
        let entry = document.tree().root_element();
        let has_cap = entry
            .descendants()
            .any(|it| it.tag_name().namespace().is_some_and(|uri| uri.contains(":emergency:cap:")));
        let is_cap = |(rank, url): &(Rank, Url)| {
            *rank == Rank::Cap
                || has_cap
                || *rank < Rank::Untyped && url.path().to_lowercase().contains("cap")
        };
        links(entry, feed).iter().any(is_cap)
    })
}

/// The feed's next page, which has older entries.
pub(super) fn next_page(page: &Body) -> Option<Url> {
    Split::new(["link"]).records(&page.bytes[..]).flatten().find_map(|record| {
        let document = Document::parse(&record.xml, &Limits::default()).ok()?;
        let link =
            Some(document.tree().root_element()).filter(|link| link.attribute("rel") == Some("next"))?;
        resolve(link, link.attribute("href")?, &page.url)
    })
}

/// None if it has neither a document nor a link that may lead to one.
pub(super) async fn document(entry: &[u8], feed: &Url, fetcher: &Fetcher) -> Result<Option<Bytes>> {
    let limits = Limits::default();
    let Ok(entry) = Document::parse(entry, &limits) else { return Ok(None) };
    let embedded = select(&EMBEDDED, &entry, &context_now(&limits)).unwrap_or_default();
    if let Some(xml) = embedded.iter().map(|xml| xml.trim()).find(|xml| xml.starts_with('<')) {
        return Ok(Some(netx_xpath::as_utf_8(xml).into()));
    }
    let is_foreign = |url: &Url| fetcher.origins.as_ref().is_some_and(|origins| origins.check(url).is_err());
    let best = links(entry.tree().root_element(), feed)
        .into_iter()
        .min_by_key(|(rank, url)| (*rank, is_foreign(url)));
    let Some((_, url)) = best else { return Ok(None) };
    let Body { mut bytes, charset, .. } = fetcher.follow(&url, false).await?;
    // A signature holds only for the exact bytes, so they are kept unless they cannot be read so.
    if let Some(encoding) = charset
        .and_then(|it| encoding_rs::Encoding::for_label(it.as_bytes()))
        .filter(|_| str::from_utf8(&bytes).is_err())
    {
        bytes = self_describing(bytes, encoding)?;
    }
    let limits = Limits { document_bytes_max: bytes.len().max(limits.document_bytes_max), ..limits };
    match Document::parse(&bytes, &limits)
        .context("what it gave is no XML")?
        .tree()
        .root_element()
        .tag_name()
        .name()
    {
        "html" | "HTML" => bail!("what it gave is a web page"),
        _ => Ok(Some(bytes.into())),
    }
}
