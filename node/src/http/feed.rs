//! A subscription's latest documents as an Atom feed, paged as RFC 5005 says.

use std::{collections::HashSet, io};

use axum::{
    Extension,
    extract::State,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use jiff::Timestamp;
use netx_dissemination::{EventKind, Latest, SubscriptionInfo};
use netx_xpath::{Context, Document, Filter, select};
use quick_xml::{
    Writer,
    events::{BytesDecl, BytesText, Event},
};
use reqwest::Url;
use serde::Deserialize;

use super::{
    Api,
    request::{NoParameters, Parameters, PathParameter, bad_request, header_lossy},
    tokens::Access,
};
use crate::{
    DocumentId, Error, ErrorCode, Node,
    api::{blocking::blocking, period::timestamp},
};

pub(super) const ATOM: &str = "application/atom+xml";
const PAGE_ENTRIES: usize = 100;
const TITLE_CHARACTERS_MAX: usize = 500;
const USUAL_TITLE: &str =
    "(/alert/info/headline, /alert/info/event, /*/title, /VOEvent/@ivorn, /alert/msgType)[normalize-space()]";

/// The work of finding one title. Anyone may ask for a public feed.
const TITLE_WORK_MAX: u64 = 1_000_000;

fn media_type(document: &Document) -> &'static str {
    let root = document.tree().root_element().tag_name();
    let is_cap = |uri: &str| {
        uri.starts_with("urn:oasis:names:tc:emergency:cap:") || uri == "http://www.incident.com/cap/1.0"
    };
    if root.name() == "alert" && root.namespace().is_some_and(is_cap) {
        "application/cap+xml"
    } else {
        "application/xml"
    }
}

/// A stranger cannot tell a subscription that is not public from none.
fn readable(node: &Node, name: &str, access: Access) -> Result<SubscriptionInfo, Error> {
    match node.dissemination().subscription(name) {
        Ok(info) if info.options.public => Ok(info),
        _ if access == Access::Anybody => Err(Error::new(
            ErrorCode::Unauthorized,
            "there is no such public feed, and any other needs a token",
        )),
        info => Ok(info?),
    }
}

/// The feed's address as its reader sees it. A proxy in front may have added TLS.
fn address(api: &Api, headers: &HeaderMap, name: &str) -> Result<Url, Error> {
    let is_secure =
        api.has_tls || header_lossy(headers, "x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    let host = header_lossy(headers, "host").unwrap_or_default();
    let url = Url::parse(&format!("{}://{host}", if is_secure { "https" } else { "http" }));
    let mut url = url.map_err(|cause| bad_request(format!("in the header Host: {cause}")))?;
    url.path_segments_mut().expect("an http URL has a path").clear().extend([
        "v1",
        "subscriptions",
        name,
        "feed",
    ]);
    Ok(url)
}

struct Entry {
    seq: u64,
    id: DocumentId,
    published: Timestamp,
    title: String,
    media_type: &'static str,
    length: usize,
}

fn entries(
    node: &Node,
    info: &SubscriptionInfo,
    events: Vec<netx_dissemination::Event>,
) -> Result<Vec<Entry>, Error> {
    let limits = node.limits();
    let title = Filter::compile(info.options.title.as_ref().unwrap_or(&USUAL_TITLE.into()), &limits)?;
    let mut seen = HashSet::new();
    let entry = |netx_dissemination::Event { seq, kind }| {
        let EventKind::Document { id, published_us, bytes, .. } = kind else { return None };
        let document = netx_store::segment::parse_stored(&bytes).ok().filter(|_| seen.insert(id))?;
        let published = timestamp(published_us);
        let found = select(&title, &document, &Context::at(published.as_millisecond(), TITLE_WORK_MAX))
            .unwrap_or_default();
        let text = found.iter().map(|text| text.trim()).find(|text| !text.is_empty());
        let title = text
            .unwrap_or(document.tree().root_element().tag_name().name())
            .chars()
            .take(TITLE_CHARACTERS_MAX)
            .collect();
        Some(Entry { seq, id, published, title, media_type: media_type(&document), length: bytes.len() })
    };
    Ok(events.into_iter().filter_map(entry).collect())
}

fn text(xml: &mut Writer<Vec<u8>>, name: &str, text: &str) -> io::Result<()> {
    xml.create_element(name).write_text_content(BytesText::new(text)).map(drop)
}

fn link(xml: &mut Writer<Vec<u8>>, attributes: &[(&str, &str)]) -> io::Result<()> {
    xml.create_element("link").with_attributes(attributes.iter().copied()).write_empty().map(drop)
}

/// `pages` has where this page and the next begin.
fn atom(name: &str, id: &str, url: &Url, entries: &[Entry], pages: [Option<u64>; 2]) -> io::Result<Vec<u8>> {
    let page = |before: Option<u64>| {
        before.map_or_else(|| url.to_string(), |before| format!("{url}?before={before}"))
    };
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("feed").with_attribute(("xmlns", "http://www.w3.org/2005/Atom")).write_inner_content(
        |xml| {
            text(xml, "id", id)?;
            text(xml, "title", name)?;
            text(
                xml,
                "updated",
                &entries.iter().map(|entry| entry.published).max().unwrap_or_default().to_string(),
            )?;
            xml.create_element("author")
                .write_inner_content(|xml| text(xml, "name", url.host_str().unwrap_or_default()))?;
            link(xml, &[("rel", "self"), ("type", ATOM), ("href", &page(pages[0]))])?;
            pages[1]
                .map(|next| link(xml, &[("rel", "next"), ("type", ATOM), ("href", &page(Some(next)))]))
                .transpose()?;
            entries.iter().try_for_each(|Entry { seq, id, published, title, media_type, length }| {
                let entry = xml.create_element("entry").write_inner_content(|xml| {
                    text(xml, "id", &format!("urn:netx:document:{id}"))?;
                    text(xml, "title", title)?;
                    text(xml, "updated", &published.to_string())?;
                    link(
                        xml,
                        &[
                            ("rel", "alternate"),
                            ("type", media_type),
                            ("href", &format!("{url}/{seq}")),
                            ("length", &length.to_string()),
                        ],
                    )
                });
                entry.map(drop)
            })
        },
    )?;
    Ok(xml.into_inner())
}

/// A reply, or word that the reader has it already. It has no `Last-Modified`, since expiry changes a feed too.
fn conditional(
    asked: &HeaderMap,
    info: &SubscriptionInfo,
    media_type: &'static str,
    body: bytes::Bytes,
) -> Response {
    let tag = format!("\"{:.32}\"", DocumentId::of(&body));
    let is_known = header_lossy(asked, "if-none-match").is_some_and(|tags| {
        tags.split(',').any(|known| [&tag, "*"].contains(&known.trim().trim_start_matches("W/")))
    });
    let mut reply = if is_known {
        StatusCode::NOT_MODIFIED.into_response()
    } else {
        ([(header::CONTENT_TYPE, media_type)], body).into_response()
    };
    let caching = if info.options.public { "no-cache" } else { "private, no-cache" };
    let headers = [
        (header::ETAG, Some(&tag[..])),
        (header::CACHE_CONTROL, Some(caching)),
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, info.options.public.then_some("*")),
    ];
    reply.headers_mut().extend(
        headers.into_iter().filter_map(|(name, value)| Some((name, HeaderValue::from_str(value?).ok()?))),
    );
    reply
}

/// Feed readers add parameters of their own, so unknown ones are passed over.
#[derive(Deserialize)]
pub(super) struct Paging {
    before: Option<u64>,
}

pub(super) async fn page(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    PathParameter(name): PathParameter<String>,
    Parameters(Paging { before }): Parameters<Paging>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    let info = readable(&api.node, &name, access)?;
    let url = address(&api, &headers, &name)?;
    blocking(move || {
        let Latest { events, before: next } =
            api.node.dissemination().latest(&name, before.unwrap_or(u64::MAX), PAGE_ENTRIES)?;
        let id = format!("urn:netx:feed:{}", DocumentId::of(format!("{} {name}", api.node.id()).as_bytes()));
        let xml = atom(&name, &id, &url, &entries(&api.node, &info, events)?, [before, next])
            .expect("a vector takes any write");
        Ok(conditional(&headers, &info, ATOM, xml.into()))
    })
    .await
}

pub(super) async fn document(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    PathParameter((name, seq)): PathParameter<(String, u64)>,
    _: NoParameters,
    headers: HeaderMap,
) -> Result<Response, Error> {
    let info = readable(&api.node, &name, access)?;
    blocking(move || {
        let Some(EventKind::Document { bytes, .. }) =
            api.node.dissemination().shown(&name, seq)?.map(|event| event.kind)
        else {
            return Err(Error::new(ErrorCode::UnknownDocument, format!("the feed has no document {seq}")));
        };
        Ok(conditional(&headers, &info, media_type(&netx_store::segment::parse_stored(&bytes)?), bytes))
    })
    .await
}
