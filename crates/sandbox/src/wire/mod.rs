//! AWS's wire protocols. All services share one address, so a request is recognised by its form.

mod ec2;
mod eks;
mod events;
mod iam;
mod query;
mod services;
mod sqs;
mod xml;

use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use jiff::Timestamp;
use kerf_aws::calls::{AwsError, AwsResult};
use kerf_fake_aws::{Account, Caller, REGION, Request};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::query::Params;
use crate::server::Server;

const IAM_VERSION: &str = "2010-05-08";
const STS_VERSION: &str = "2011-06-15";
/// The access key of someone who is not held to the controller's policy.
const ADMINISTRATOR: &str = "admin";

pub struct Call {
    pub action: String,
    input: Input,
    caller: Caller,
    /// The region that it was signed for, if it was signed.
    region: Option<String>,
}

enum Input {
    Ec2(Params),
    Iam(Params),
    Sts,
    Ssm(Vec<u8>),
    Pricing(Vec<u8>),
    Sqs(Vec<u8>),
    Events(Vec<u8>),
    Eks(eks::Input),
    ZonalShift { resource: String },
}

pub fn is_ec2s(action: &str) -> bool {
    ec2::handler(action).is_some()
}

pub fn serves(action: &str) -> bool {
    is_ec2s(action)
        || iam::handler(action).is_some()
        || sqs::ACTIONS.contains(&action)
        || eks::ACTIONS.contains(&action)
        || events::ACTIONS.contains(&action)
        || ["GetCallerIdentity", "GetParameter", "GetProducts", "GetManagedResource"].contains(&action)
}

impl Call {
    pub fn recognise(request: &Parts, body: &[u8]) -> Option<Self> {
        let (action, input) = Self::read(request, body)?;
        // `Credential=KEY/DATE/REGION/SERVICE/aws4_request`
        let signature = request.headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok());
        let mut scope = signature
            .and_then(|it| it.split_once("Credential="))
            .into_iter()
            .flat_map(|(_, it)| it.split('/'));
        let caller =
            if scope.next() == Some(ADMINISTRATOR) { Caller::Administrator } else { Caller::Controller };
        Some(Self { action, input, caller, region: scope.nth(1).map(Into::into) })
    }

    fn read(request: &Parts, body: &[u8]) -> Option<(String, Input)> {
        if let Some(target) = request.headers.get("x-amz-target") {
            let (service, action) = target.to_str().ok()?.split_once('.')?;
            let input = match service {
                "AmazonSSM" => Input::Ssm,
                "AWSPriceListService" => Input::Pricing,
                "AmazonSQS" => Input::Sqs,
                "AWSEvents" => Input::Events,
                _ => return None,
            };
            return Some((action.into(), input(body.into())));
        }
        if request.uri.path().starts_with("/clusters") {
            return eks::recognise(request).map(|(action, input)| (action.into(), Input::Eks(input)));
        }
        if let Some(encoded) = request.uri.path().strip_prefix("/managedresources/") {
            let input = Input::ZonalShift { resource: unescape(encoded) };
            return (request.method == Method::GET).then(|| ("GetManagedResource".into(), input));
        }
        let params =
            Params::parse(request.uri.query().filter(|_| body.is_empty()).map_or(body, str::as_bytes));
        let action = params.text("Action")?;
        let input = match params.text("Version").as_deref() {
            Some(IAM_VERSION) => Input::Iam(params),
            Some(STS_VERSION) => Input::Sts,
            _ => Input::Ec2(params),
        };
        Some((action, input))
    }

    pub fn is_dry_run(&self) -> bool {
        matches!(&self.input, Input::Ec2(params) if params.flag("DryRun") == Ok(Some(true)))
    }

    /// The answer's members, under their names on the wire.
    pub async fn carry_out(&self, server: &Server) -> AwsResult<Value> {
        if let Some(region) = self.region.as_ref().filter(|region| *region != REGION) {
            let message = format!("Credential should be scoped to a valid region, not '{region}'.");
            return Err(AwsError::service(403, "SignatureDoesNotMatch", message));
        }
        let (action, now) = (self.action.as_str(), Timestamp::now());
        let account = || server.account_for(self.caller);
        let unknown =
            |code| AwsError::service(400, code, format!("The sandbox does not serve the action {action}."));
        match (&self.input, action) {
            (Input::Ec2(params), _) => {
                ec2::handler(action).ok_or_else(|| unknown("InvalidAction"))?(&mut account(), params, now)
            }
            (Input::Iam(params), _) => {
                iam::handler(action).ok_or_else(|| unknown("InvalidAction"))?(&mut account(), params, now)
            }
            (Input::Sts, "GetCallerIdentity") => Ok(services::caller_identity(&account())),
            (Input::Sts, _) => Err(unknown("InvalidAction")),
            (Input::Ssm(body), "GetParameter") => services::get_parameter(&mut account(), body, now),
            (Input::Pricing(body), "GetProducts") => services::get_products(&mut account(), body, now),
            (Input::Eks(input), _) => eks::carry_out(&mut account(), action, input, now),
            (Input::Events(body), _) if events::ACTIONS.contains(&action) => {
                events::carry_out(&mut account(), action, body)
            }
            (Input::ZonalShift { resource }, _) => {
                services::get_managed_resource(&mut account(), resource, now)
            }
            (Input::Sqs(body), _) if sqs::ACTIONS.contains(&action) => {
                sqs::carry_out(server, self.caller, action, body).await
            }
            _ => Err(unknown("UnknownOperationException")),
        }
    }

    pub fn respond(&self, outcome: AwsResult<Value>) -> Response {
        let request_id = uuid::Uuid::new_v4().to_string();
        let mut headers = vec![("x-amzn-requestid", request_id.clone())];
        let (status, body) = match outcome {
            Ok(members) => (200, self.success(members, &request_id)),
            Err(AwsError::NoAnswer(_)) => return StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            Err(AwsError::Service { code, message, status }) => {
                let culprit = if status < 500 { "Sender" } else { "Receiver" };
                match self.input {
                    Input::Eks(_) | Input::ZonalShift { .. } => {
                        headers.push(("x-amzn-errortype", code.clone()))
                    }
                    Input::Sqs(_) => headers.push(("x-amzn-query-error", format!("{code};{culprit}"))),
                    _ => {}
                }
                (status, self.failure(&code, &message, culprit, &request_id))
            }
        };
        let content_type = match self.input {
            Input::Ec2(_) | Input::Iam(_) | Input::Sts => "text/xml;charset=UTF-8",
            Input::Ssm(_) | Input::Pricing(_) | Input::Events(_) => "application/x-amz-json-1.1",
            Input::Sqs(_) => "application/x-amz-json-1.0",
            Input::Eks(_) | Input::ZonalShift { .. } => "application/json",
        };
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, [(CONTENT_TYPE, content_type)], AppendHeaders(headers), body).into_response()
    }

    fn success(&self, mut members: Value, request_id: &str) -> String {
        let root = format!("{}Response", self.action);
        let query_answer = |namespace: String| {
            // Clients expect the result to come first.
            let result = (format!("{}Result", self.action), &members);
            let metadata = json!({"RequestId": request_id});
            xml::document(
                &root,
                Some(&namespace),
                "member",
                [(result.0.as_str(), result.1), ("ResponseMetadata", &metadata)],
            )
        };
        match self.input {
            Input::Iam(_) => query_answer(format!("https://iam.amazonaws.com/doc/{IAM_VERSION}/")),
            Input::Sts => query_answer(format!("https://sts.amazonaws.com/doc/{STS_VERSION}/")),
            Input::Ec2(_) => {
                members["requestId"] = request_id.into();
                xml::document(&root, Some(ec2::NAMESPACE), "item", xml::members(&members))
            }
            _ => members.to_string(),
        }
    }

    fn failure(&self, code: &str, message: &str, culprit: &str, request_id: &str) -> String {
        match self.input {
            Input::Ec2(_) => {
                let body =
                    json!({"Errors": {"Error": {"Code": code, "Message": message}}, "RequestID": request_id});
                xml::document("Response", None, "item", xml::members(&body))
            }
            Input::Iam(_) | Input::Sts => {
                let body = json!({"Error": {"Type": culprit, "Code": code, "Message": message}, "RequestId": request_id});
                xml::document("ErrorResponse", None, "member", xml::members(&body))
            }
            Input::Ssm(_) | Input::Pricing(_) | Input::Events(_) => {
                json!({"__type": code, "message": message}).to_string()
            }
            Input::Sqs(_) => {
                json!({"__type": format!("com.amazonaws.sqs#{}", sqs::error_type(code)), "message": message})
                    .to_string()
            }
            Input::Eks(_) | Input::ZonalShift { .. } => json!({"message": message}).to_string(),
        }
    }
}

/// Makes a call as the account's caller, who is subject to rate limits and a policy.
fn call<R: Request, T>(
    account: &mut Account,
    method: fn(&mut Account, &R, Timestamp) -> AwsResult<T>,
    request: &R,
    now: Timestamp,
) -> AwsResult<T> {
    account.admit(request, now)?;
    method(account, request, now)
}

/// The request of one of the JSON protocols.
fn from_json<T: DeserializeOwned>(body: &[u8]) -> AwsResult<T> {
    serde_json::from_slice(body).map_err(|error| {
        let code = if error.is_data() { "ValidationException" } else { "SerializationException" };
        AwsError::service(400, code, error.to_string())
    })
}

/// A segment of a path. Clients escape `+`, `=` and `&` there too, so a form's rules do for it.
fn unescape(segment: &str) -> String {
    form_urlencoded::parse(segment.as_bytes()).next().map(|(text, _)| text.into()).unwrap_or_default()
}

/// Times in XML have milliseconds.
fn xml_time(time: Timestamp) -> String {
    format!("{time:.3}")
}
