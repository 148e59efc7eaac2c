//! The OpenAPI document, made from the routes and the types that they take and give.

use schemars::{
    Schema, SchemaGenerator, generate::SchemaSettings, json_schema, transform::RecursiveTransform,
};
use serde_json::{Value, json};

use super::{
    lines::{JSON_LINES, SERVER_SENT},
    reply::Refusal,
    route::{Content, Parameter, Route},
    tokens::Access,
};
use crate::DocumentId;

const JSON: &str = "application/json";
pub(super) const BYTES: &str = "application/octet-stream";

/// Generators do not read XML, so it is offered as plain bytes too.
fn content(content: Content, schemas: &mut SchemaGenerator) -> Option<Value> {
    let bytes = json!({ "schema": { "type": "string", "format": "binary" } });
    let text = json!({ "schema": { "type": "string" } });
    Some(match content {
        Content::Nothing => return None,
        Content::Json(describe) => json!({ JSON: { "schema": describe(schemas) } }),
        Content::Lines(describe) => json!({ JSON_LINES: { "schema": describe(schemas) }, BYTES: bytes }),
        Content::Stream(describe) => {
            json!({ JSON_LINES: { "schema": describe(schemas) }, SERVER_SENT: text })
        }
        Content::List(field, describe) => {
            let list = json!({ "type": "array", "items": describe(schemas) });
            json!({ JSON: { "schema": { "type": "object", "required": [field], "properties": { field: list } } } })
        }
        Content::Raw(JSON) => json!({ JSON: { "schema": { "type": "object" } } }),
        Content::Raw(media) if media.starts_with("text/") => json!({ media: text }),
        Content::Raw(media) => json!({ media: {}, BYTES: bytes }),
    })
}

/// A choice among documented strings becomes one `enum`. Generators would make a type of each.
fn merge_constants(schema: &mut Schema) {
    let Some(choices) = schema.get("oneOf").and_then(Value::as_array) else { return };
    let constant = |choice: &Value| {
        Some((choice["const"].as_str()?.to_owned(), choice["description"].as_str()?.to_owned()))
    };
    let Some(constants) = choices.iter().map(constant).collect::<Option<Vec<_>>>() else { return };
    let summary = schema.get("description").and_then(Value::as_str).unwrap_or_default();
    let list = String::from_iter(constants.iter().map(|(name, meaning)| format!("\n- `{name}`: {meaning}")));
    let names = Vec::from_iter(constants.iter().map(|(name, _)| name));
    *schema = json_schema!({ "type": "string", "enum": names, "description": format!("{summary}\n{list}") });
}

fn parameter(&(name, kind, description): &Parameter, route: &Route) -> Value {
    let mut schema = json!({ "type": kind });
    match kind {
        "array" => schema["items"] = json!({ "type": "string" }),
        "object" => {
            schema["patternProperties"] = json!({ format!("^{name}\\."): { "type": "string" } });
            schema["additionalProperties"] = false.into();
        }
        _ => {}
    }
    let location = if name.starts_with(char::is_uppercase) { "header" } else { "query" };
    let required = ["node", "prefix"].contains(&name) || name == "q" && route.path.starts_with("/v1/search");
    json!({ "name": name, "in": location, "required": required, "description": description, "schema": schema })
}

fn operation(route: &Route, schemas: &mut SchemaGenerator) -> Value {
    let segments = route.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let segments = Vec::from_iter(segments.map(|name| {
        let schema = match name {
            "id" => schemas.subschema_for::<DocumentId>(),
            "seq" => schemas.subschema_for::<u64>(),
            _ => schemas.subschema_for::<String>(),
        };
        json!({ "name": name, "in": "path", "required": true, "schema": schema })
    }));
    let mut operation = json!({
        "operationId": route.id,
        "summary": route.summary,
        "parameters": segments.into_iter().chain(route.parameters.iter().map(|it| parameter(it, route))).collect::<Value>(),
        "responses": { "default": { "$ref": "#/components/responses/Refusal" } },
    });
    match route.needs {
        Access::Anybody => operation["security"] = json!([]),
        Access::Public => {
            operation["description"] = "A read-only token will do, and none if it is public.".into()
        }
        Access::ReadOnly => operation["description"] = "A read-only token will do.".into(),
        Access::PublishOnly => operation["description"] = "A publish token will do.".into(),
        Access::AnyToken => operation["description"] = "Any token will do.".into(),
        Access::Full => {}
    }
    // No request needs a media type.
    let request = if let Content::Raw(_) = route.request { Content::Raw(BYTES) } else { route.request };
    if let Some(content) = content(request, schemas) {
        operation["requestBody"] = json!({ "required": true, "content": content });
    }
    for status in route.statuses {
        let response = &mut operation["responses"][status.to_string()];
        response["description"] = "Done.".into();
        if let Some(mut content) = content(route.reply, schemas).filter(|_| *status < 300) {
            if route.parameters.iter().any(|&(name, ..)| name == "csv") {
                content["text/csv"] = json!({ "schema": { "type": "string" } });
            }
            response["content"] = content;
        }
    }
    operation
}

pub(super) fn document(routes: &[Route]) -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let mut schemas = settings.with_transform(RecursiveTransform(merge_constants)).into_generator();
    let mut paths = json!({});
    for route in routes {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(route, &mut schemas);
    }
    let refusal = content(super::route::json::<Refusal>(), &mut schemas);
    json!({
        "openapi": "3.1.0",
        "info": { "title": "netx", "version": env!("CARGO_PKG_VERSION"), "description": env!("CARGO_PKG_DESCRIPTION") },
        "security": [{}, { "token": [] }],
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "responses": { "Refusal": { "description": "Not done.", "content": refusal } },
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}
