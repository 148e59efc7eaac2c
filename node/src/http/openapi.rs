//! The OpenAPI document, made from the routes and the types that they take and give.

use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{
    reply::Refusal,
    route::{Content, Parameter, Route},
    tokens::Access,
};
use crate::DocumentId;

fn content(content: Content, schemas: &mut SchemaGenerator) -> Option<Value> {
    let (media, schema) = match content {
        Content::Nothing => return None,
        Content::Json(describe) => ("application/json", describe(schemas).into()),
        Content::Lines(describe) => ("application/x-ndjson", describe(schemas).into()),
        Content::List(field, describe) => {
            let list = json!({ "type": "array", "items": describe(schemas) });
            (
                "application/json",
                json!({ "type": "object", "required": [field], "properties": { field: list } }),
            )
        }
        Content::Raw(media) => (media, json!({})),
    };
    Some(json!({ media: { "schema": schema } }))
}

fn parameter(&(name, kind, description): &Parameter) -> Value {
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
    let required = ["q", "node"].contains(&name);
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
    let words = route.summary.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut operation = json!({
        "operationId": Vec::from_iter(words).join("_").to_lowercase(),
        "summary": route.summary,
        "parameters": segments.into_iter().chain(route.parameters.iter().map(parameter)).collect::<Value>(),
        "responses": { "default": { "$ref": "#/components/responses/Refusal" } },
    });
    match route.needs {
        Access::Anybody => operation["security"] = json!([]),
        Access::ReadOnly => operation["description"] = "A read-only token will do.".into(),
        Access::PublishOnly => operation["description"] = "A publish token will do.".into(),
        Access::Full => {}
    }
    if let Some(content) = content(route.request, schemas) {
        operation["requestBody"] = json!({ "required": true, "content": content });
    }
    for status in route.statuses {
        let response = &mut operation["responses"][status.to_string()];
        response["description"] = "Done.".into();
        content(route.reply, schemas).into_iter().for_each(|content| response["content"] = content);
    }
    operation
}

pub(super) fn document(routes: &[Route]) -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let mut schemas = settings.into_generator();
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
