//! Every route.

use axum::Json;
use serde_json::Value;

use super::{
    batch, collections, console, dead_letters, documents, events, feed,
    lines::{EventLine, Outcome},
    members, metrics, openapi,
    openapi::BYTES,
    operations, questions,
    request::NoParameters,
    route::{Content::Raw, Parameter, Route, json, lines, list, stream},
    sharing, subscriptions,
    tokens::Access::{AnyToken, Anybody, Public, PublishOnly, ReadOnly},
    webhooks,
};
use crate::{
    Collection, Counts, Explanation, Exploration, Filter, Finding, Grant, Granted, Invitation, Invite,
    Member, Page, Receipt, Revocation, Revoked, Status, Subscription, SubscriptionStatus, Trace, Webhook,
};

const XML: &str = "application/xml";

const META: Parameter = ("meta", "object", "Labels, each as `meta.KEY=VALUE`.");
const WHERE: Parameter = ("where", "object", "Labels that must all be there, each as `where.KEY=VALUE`.");
const SOURCE: Parameter = ("source", "string", "The name of the file that it came from.");
const EXACT: Parameter = ("exact", "boolean", "Adds each document's exact bytes, as `base64`.");
const TO: Parameter = ("to", "array", "The ids or vouched labels of the only nodes that may read it.");
const PUBLIC: Parameter =
    ("public", "boolean", "It is for everyone, though the node's documents are private by default.");
const PUBLISHING: &[Parameter] = &[
    META,
    SOURCE,
    ("ttl", "string", "Its lifetime, such as `2h`."),
    (
        "replaces",
        "array",
        "The ids of earlier documents that it corrects, which this node published or has kept from its organisation.",
    ),
    TO,
    PUBLIC,
    ("tree", "string", "`star`, `low-delay` or `pipeline`."),
    ("Idempotency-Key", "string", "The same bytes under the same key are published once."),
];
const SPLITTING: &[Parameter] = &[
    (
        "split",
        "string",
        "The body is one feed or dump, and these elements, with commas between, are its records.",
    ),
    ("dtd_bytes", "integer", "The body begins with a DTD of this length."),
];
const CSV: Parameter = ("csv", "boolean", "Gives CSV, with the headers `Netx-Complete` and `Netx-Next`.");
const PAGING: &[Parameter] = &[
    ("limit", "integer", "How many hits: 100 by default, and at most 10,000."),
    ("after", "string", "The `next` of the page before."),
    ("select", "array", "XPaths, each of which adds a cell to `selected`."),
    ("sort", "string", "An XPath by whose first value the hits are ordered."),
    ("desc", "boolean", "With `sort`, the greatest comes first."),
    ("newest", "boolean", "The latest publication comes first."),
    CSV,
];
const COUNTING: &[Parameter] = &[
    ("group_by", "array", "XPaths by whose values the hits are grouped."),
    ("sum", "array", "XPaths whose numbers are summed for each group."),
    ("min", "array", "XPaths whose least value is given for each group."),
    ("max", "array", "XPaths whose greatest value is given for each group."),
    CSV,
];
const KEYWORDS: &[Parameter] = &[
    ("q", "string", "The keyword query."),
    ("xpath", "string", "An XPath or a JSON filter that hits must match too."),
    ("in", "string", "An XPath for the nodes within which the words must lie."),
    ("stem", "string", "The language in which a word's other forms count too."),
];
const SCOPE: &[Parameter] = &[
    (
        "since",
        "string",
        "Look only at what was published since then: a period such as `2h`, or an RFC 3339 time.",
    ),
    ("until", "string", "Look only at what was published before then."),
    ("current", "boolean", "Leave out what is superseded, cancelled or past the end that it states."),
    ("collection", "string", "Look only in the collections of this name."),
    ("from", "array", "Look only at the documents of these nodes, by id or vouched label."),
    WHERE,
];

pub(super) fn all() -> Vec<Route> {
    [publishing(), pulling(), subscribing(), handling(), membership(), operating()]
        .into_iter()
        .flatten()
        .collect()
}

fn publishing() -> Vec<Route> {
    vec![
        Route::new("publish", "POST /v1/documents", documents::publish, "Publish a document")
            .open_to(PublishOnly)
            .with(PUBLISHING)
            .takes(Raw(XML))
            .gives(json::<Receipt>())
            .statuses(&[201]),
        Route::new(
            "publish_batch",
            "POST /v1/documents/batch",
            batch::publish_all,
            "Publish many documents: framed, split or in JSON records",
        )
        .open_to(PublishOnly)
        .with(SPLITTING)
        .with(&[("field", "string", "The body is JSON records, and this field of each holds a document.")])
        .with(PUBLISHING)
        .takes(Raw(BYTES))
        .gives(lines::<Outcome>()),
        Route::new(
            "check_publishing",
            "GET /v1/publishing",
            documents::check,
            "Check that documents could be published",
        )
        .open_to(PublishOnly)
        .with(&[TO, PUBLIC])
        .gives(json::<documents::Readiness>()),
        Route::new(
            "withdraw",
            "DELETE /v1/documents/{id}",
            documents::withdraw,
            "Withdraw a document, or remove it from collections",
        ),
        Route::new(
            "trace",
            "GET /v1/documents/{id}/trace",
            documents::trace,
            "Show the tree that a document took",
        )
        .open_to(ReadOnly)
        .gives(json::<Trace>()),
        Route::new(
            "add_to_collection",
            "POST /v1/collections/{name}",
            collections::add,
            "Add to a collection, framed or split",
        )
        .with(SPLITTING)
        .with(&[
            META,
            SOURCE,
            PUBLIC,
            ("key", "string", "An XPath by whose value a record replaces an earlier one."),
        ])
        .takes(Raw(BYTES))
        .gives(json::<collections::Tally>()),
        Route::new(
            "remove_collection",
            "DELETE /v1/collections/{name}",
            collections::remove,
            "Withdraw a collection",
        ),
    ]
}

fn pulling() -> Vec<Route> {
    vec![
        Route::new("get_document", "GET /v1/documents/{id}", documents::get, "Get a document's exact bytes")
            .open_to(ReadOnly)
            .gives(Raw(XML)),
        Route::new(
            "resolve_document",
            "GET /v1/documents",
            documents::resolve,
            "Find the id that begins with some digits",
        )
        .open_to(ReadOnly)
        .with(&[("prefix", "string", "At least four digits of a stored document's id.")])
        .gives(json::<documents::Found>()),
        Route::new("query", "POST /v1/query", questions::query, "Find stored documents by XPath")
            .open_to(ReadOnly)
            .with(SCOPE)
            .with(PAGING)
            .takes(json::<Filter>())
            .gives(json::<Page>()),
        Route::new(
            "count_query",
            "POST /v1/query/count",
            questions::count_query,
            "Count stored documents by XPath",
        )
        .open_to(ReadOnly)
        .with(SCOPE)
        .with(COUNTING)
        .takes(json::<Filter>())
        .gives(json::<Counts>()),
        Route::new("search", "GET /v1/search", questions::search, "Find stored documents by keyword")
            .open_to(ReadOnly)
            .with(KEYWORDS)
            .with(&[("explain", "boolean", "Adds the plan.")])
            .with(SCOPE)
            .with(PAGING)
            .gives(json::<Page>()),
        Route::new(
            "count_search",
            "GET /v1/search/count",
            questions::count_search,
            "Count stored documents by keyword",
        )
        .open_to(ReadOnly)
        .with(KEYWORDS)
        .with(SCOPE)
        .with(COUNTING)
        .gives(json::<Counts>()),
        Route::new("explore", "POST /v1/explore", questions::explore, "List the paths and values that occur")
            .open_to(ReadOnly)
            .with(SCOPE)
            .takes(json::<Filter>())
            .gives(json::<Exploration>()),
        Route::new(
            "explain",
            "POST /v1/explain",
            documents::explain,
            "Say what a filter needs, and why a document misses it",
        )
        .open_to(ReadOnly)
        .takes(json::<documents::Trial>())
        .gives(json::<Explanation>()),
        Route::new(
            "list_collections",
            "GET /v1/collections",
            collections::list,
            "List the overlay's collections",
        )
        .open_to(ReadOnly)
        .with(&[WHERE])
        .gives(list::<Collection>("collections")),
        Route::new(
            "export_collection",
            "GET /v1/collections/{name}/export",
            collections::export,
            "Get a collection as one dump",
        )
        .open_to(ReadOnly)
        .gives(Raw(XML)),
        Route::new(
            "fetch_collection",
            "POST /v1/collections/{name}/fetch",
            collections::fetch,
            "Copy a collection to this node",
        ),
    ]
}

fn subscribing() -> Vec<Route> {
    vec![
        Route::new(
            "list_subscriptions",
            "GET /v1/subscriptions",
            subscriptions::list,
            "List the subscriptions",
        )
        .open_to(ReadOnly)
        .with(&[
            ("q", "string", "Only those whose name contains this."),
            ("after", "string", "The `next` of the page before."),
            ("limit", "integer", "How many: all by default."),
        ])
        .gives(json::<subscriptions::SubscriptionList>()),
        Route::new(
            "listen",
            "POST /v1/subscriptions",
            events::subscribe,
            "Subscribe for as long as the reply is read",
        )
        .with(&[EXACT])
        .takes(json::<Subscription>())
        .gives(stream::<EventLine>()),
        Route::new(
            "subscribe_all",
            "PATCH /v1/subscriptions",
            subscriptions::subscribe_all,
            "Subscribe under many names",
        )
        .takes(json::<subscriptions::Batch>())
        .gives(list::<subscriptions::Outcome>("results")),
        Route::new(
            "get_subscription",
            "GET /v1/subscriptions/{name}",
            subscriptions::show,
            "Show a subscription",
        )
        .open_to(ReadOnly)
        .gives(json::<SubscriptionStatus>()),
        Route::new(
            "subscribe",
            "PUT /v1/subscriptions/{name}",
            subscriptions::subscribe,
            "Subscribe under a name",
        )
        .takes(json::<Subscription>())
        .gives(json::<subscriptions::Confirmation>())
        .statuses(&[200, 201]),
        Route::new(
            "unsubscribe",
            "DELETE /v1/subscriptions/{name}",
            subscriptions::unsubscribe,
            "Remove a subscription",
        ),
        // Its handler refuses to make a read-only token the consumer.
        Route::new(
            "read_events",
            "GET /v1/subscriptions/{name}/events",
            events::read,
            "Read a subscription's events",
        )
        .open_to(ReadOnly)
        .with(&[
            ("after", "integer", "Only watch, from the event after this seq."),
            ("follow", "boolean", "If false, end after the events that are there now."),
            ("Last-Event-ID", "integer", "Start after this seq."),
            EXACT,
        ])
        .gives(stream::<EventLine>()),
        Route::new(
            "get_feed",
            "GET /v1/subscriptions/{name}/feed",
            feed::page,
            "Read a subscription's latest documents as Atom",
        )
        .open_to(Public)
        .with(&[("before", "integer", "Only those before this seq, as in the link `next`.")])
        .gives(Raw(feed::ATOM))
        .statuses(&[200, 304]),
        Route::new(
            "get_feed_document",
            "GET /v1/subscriptions/{name}/feed/{seq}",
            feed::document,
            "Get a document of a feed",
        )
        .open_to(Public)
        .gives(Raw("application/*"))
        .statuses(&[200, 304]),
    ]
}

fn handling() -> Vec<Route> {
    vec![
        Route::new(
            "fetch",
            "POST /v1/subscriptions/{name}/fetch",
            sharing::fetch,
            "Take events as one of several workers",
        )
        .with(&[
            ("batch", "integer", "How many may be unacknowledged at once: 1 by default."),
            (
                "ack_wait",
                "string",
                "An event comes again if nothing is heard of it for this long: `30s` by default.",
            ),
            ("max_deliver", "integer", "An event is set aside after so many attempts: 5 by default."),
            ("expires", "string", "End after the first events, or with none after this long."),
            EXACT,
        ])
        .gives(stream::<EventLine>()),
        Route::new("ack", "POST /v1/subscriptions/{name}/ack", sharing::ack, "Acknowledge events")
            .takes(json::<sharing::Acknowledgement>()),
        Route::new(
            "nak",
            "POST /v1/subscriptions/{name}/nak",
            sharing::nak,
            "Refuse fetched events, so that they come again",
        )
        .takes(json::<sharing::Nak>()),
        Route::new(
            "progress",
            "POST /v1/subscriptions/{name}/progress",
            sharing::progress,
            "Extend the wait for fetched events",
        )
        .takes(json::<sharing::Acknowledgement>()),
        Route::new(
            "read_aside",
            "GET /v1/subscriptions/{name}/aside",
            dead_letters::read,
            "Read the events that are set aside",
        )
        .open_to(ReadOnly)
        .with(&[("after", "integer", "Only those after this seq."), EXACT])
        .gives(lines::<EventLine>()),
        Route::new(
            "set_aside",
            "PUT /v1/subscriptions/{name}/aside/{seq}",
            dead_letters::put,
            "Set an event aside",
        )
        .takes(json::<dead_letters::Reason>()),
        Route::new(
            "clear_aside",
            "DELETE /v1/subscriptions/{name}/aside/{seq}",
            dead_letters::clear,
            "Drop an event that was set aside",
        ),
        Route::new(
            "retry_aside",
            "POST /v1/subscriptions/{name}/aside/{seq}/retry",
            dead_letters::retry,
            "Have an event that was set aside come again",
        ),
        Route::new(
            "set_webhook",
            "PUT /v1/subscriptions/{name}/webhook",
            webhooks::set,
            "Have the node post the events",
        )
        .takes(json::<Webhook>())
        .gives(json::<webhooks::Secret>()),
        Route::new(
            "remove_webhook",
            "DELETE /v1/subscriptions/{name}/webhook",
            webhooks::remove,
            "Remove a webhook",
        ),
    ]
}

fn membership() -> Vec<Route> {
    vec![
        Route::new("invite", "POST /v1/invite", members::invite, "Make a ticket")
            .takes(json::<Invite>())
            .gives(json::<Invitation>()),
        Route::new("list_members", "GET /v1/members", members::list, "List the members")
            .open_to(ReadOnly)
            .with(&[(
                "probe",
                "boolean",
                "If false, answer at once, and take a member for up unless it has failed to answer.",
            )])
            .gives(list::<Member>("members")),
        Route::new("resolve", "GET /v1/resolve", members::resolve, "Find a member's id")
            .open_to(ReadOnly)
            .with(&[("node", "string", "A vouched label, an id, or the start of one.")])
            .gives(json::<members::Resolved>()),
        Route::new("grant", "POST /v1/grant", members::grant, "Change a member's rights or label")
            .takes(json::<Grant>())
            .gives(json::<Granted>()),
        Route::new("block", "POST /v1/block", members::block, "Block a publisher")
            .takes(json::<members::Named>()),
        Route::new("unblock", "POST /v1/unblock", members::unblock, "End a block")
            .takes(json::<members::Named>()),
        Route::new("revoke", "POST /v1/revoke", members::revoke, "Shut a node out")
            .takes(json::<Revocation>())
            .gives(json::<Revoked>()),
        Route::new("leave", "POST /v1/leave", members::leave, "Depart from the overlay for good"),
        Route::new("export_key", "POST /v1/export-key", members::export_key, "Get the overlay's key")
            .gives(json::<members::Key>()),
        Route::new("forget_key", "POST /v1/forget-key", members::forget_key, "Erase the overlay's key")
            .takes(json::<members::Key>()),
    ]
}

fn operating() -> Vec<Route> {
    vec![
        Route::new("get_status", "GET /v1/status", operations::status, "Show the node")
            .open_to(ReadOnly)
            .gives(json::<Status>()),
        Route::new(
            "get_health",
            "GET /v1/health",
            operations::health,
            "Say whether the node can take a document",
        )
        .open_to(ReadOnly)
        .gives(json::<operations::Health>()),
        Route::new("get_metrics", "GET /metrics", metrics::render, "Give metrics for Prometheus")
            .open_to(ReadOnly)
            .gives(Raw("text/plain")),
        Route::new(
            "diagnose",
            "GET /v1/doctor",
            operations::diagnose,
            "Check reachability, clocks, disk, descriptors and versions",
        )
        .open_to(ReadOnly)
        .gives(list::<Finding>("findings")),
        Route::new("get_access", "GET /v1/access", operations::access, "Say what the token may do")
            .open_to(AnyToken)
            .gives(json::<operations::Entitled>()),
        Route::new(
            "reload",
            "POST /v1/reload",
            operations::reload,
            "Read the tokens and the TLS files again",
        ),
        Route::new("backup", "POST /v1/backup", operations::backup, "Take a backup").gives(Raw(BYTES)),
        Route::new("stop", "POST /v1/stop", operations::stop, "Hand over, and stop the node"),
        Route::new("get_openapi", "GET /v1/openapi.json", describe, "Describe these routes")
            .open_to(ReadOnly)
            .gives(Raw("application/json")),
        // They are the same on every node, and the page then asks for a token.
        Route::new("get_console", "GET /", console::page, "Open the console")
            .open_to(Anybody)
            .gives(Raw("text/html")),
        Route::new("get_console_file", "GET /console/{file}", console::file, "Get a part of the console")
            .open_to(Anybody)
            .gives(Raw("text/*")),
    ]
}

async fn describe(_: NoParameters) -> Json<Value> {
    Json(openapi::document(&all()))
}
