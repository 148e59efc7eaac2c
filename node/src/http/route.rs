//! A route with its description, from which come the router, the tokens' rights and the OpenAPI document.

use axum::{
    handler::Handler,
    http::Method,
    routing::{MethodFilter, MethodRouter, on},
};
use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::{Api, tokens::Access};

pub(super) type Describe = fn(&mut SchemaGenerator) -> Schema;

/// The body of a request or a reply.
#[derive(Clone, Copy)]
pub(super) enum Content {
    Nothing,
    Json(Describe),
    /// An object whose one field is a list.
    List(&'static str, Describe),
    /// One JSON value a line.
    Lines(Describe),
    /// The same, or server-sent events.
    Stream(Describe),
    /// Of a media type.
    Raw(&'static str),
}

pub(super) fn json<T: JsonSchema>() -> Content {
    Content::Json(SchemaGenerator::subschema_for::<T>)
}

pub(super) fn list<T: JsonSchema>(field: &'static str) -> Content {
    Content::List(field, SchemaGenerator::subschema_for::<T>)
}

pub(super) fn lines<T: JsonSchema>() -> Content {
    Content::Lines(SchemaGenerator::subschema_for::<T>)
}

pub(super) fn stream<T: JsonSchema>() -> Content {
    Content::Stream(SchemaGenerator::subschema_for::<T>)
}

/// A parameter's name, its JSON type and what it means.
pub(super) type Parameter = (&'static str, &'static str, &'static str);

pub(super) struct Route {
    /// What a generated client calls it.
    pub(super) id: &'static str,
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) summary: &'static str,
    pub(super) handler: MethodRouter<Api>,
    pub(super) needs: Access,
    pub(super) parameters: Vec<Parameter>,
    pub(super) request: Content,
    pub(super) statuses: &'static [u16],
    pub(super) reply: Content,
}

impl Route {
    /// `line` is such as `GET /v1/status`. Unless more is said, it needs the full token and replies 204.
    pub(super) fn new<T: 'static>(
        id: &'static str,
        line: &'static str,
        handler: impl Handler<T, Api>,
        summary: &'static str,
    ) -> Self {
        let (method, path) = line.split_once(' ').expect("a route has a method and a path");
        let method: Method = method.parse().expect("a route has a method");
        let handler = on(MethodFilter::try_from(method.clone()).expect("it is a usual method"), handler);
        let request = Content::Nothing;
        let reply = Content::Nothing;
        Self {
            id,
            method,
            path,
            summary,
            handler,
            needs: Access::Full,
            parameters: Vec::new(),
            request,
            statuses: &[204],
            reply,
        }
    }

    pub(super) fn open_to(self, needs: Access) -> Self {
        Self { needs, ..self }
    }

    pub(super) fn with(mut self, parameters: &[Parameter]) -> Self {
        self.parameters.extend(parameters);
        self
    }

    pub(super) fn takes(self, request: Content) -> Self {
        Self { request, ..self }
    }

    pub(super) fn gives(self, reply: Content) -> Self {
        Self { reply, statuses: &[200], ..self }
    }

    pub(super) fn statuses(self, statuses: &'static [u16]) -> Self {
        Self { statuses, ..self }
    }
}
