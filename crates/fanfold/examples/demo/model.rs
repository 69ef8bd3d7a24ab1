//! The made-up project, and what the scripted model says about it.

use std::time::Duration;

use fanfold_core::Usage;
use fanfold_testkit::{ApiError, Request, Response};
use serde_json::json;

pub const ROUTES: [&str; 22] = [
    "accounts",
    "addresses",
    "api-keys",
    "carts",
    "comments",
    "coupons",
    "exports",
    "files",
    "invites",
    "invoices",
    "messages",
    "orders",
    "payments",
    "products",
    "refunds",
    "reviews",
    "sessions",
    "shares",
    "shipments",
    "teams",
    "uploads",
    "webhooks",
];
const UNCHECKED: [&str; 9] =
    ["addresses", "api-keys", "exports", "files", "invoices", "messages", "orders", "refunds", "shares"];
/// Reviews find fault with these too, and the voters clear them.
const FALSE_ALARMS: [&str; 3] = ["carts", "coupons", "payments"];

const PLAN: &str = "Scope each lookup to the caller's account, and answer 404 so that ids cannot be probed.";

pub fn source(route: &str) -> String {
    let lookup = if UNCHECKED.contains(&route) { unchecked(route) } else { checked(route) };
    format!(
        "import {{ router, signedIn }} from '../app.js'\nimport {{ db }} from '../db.js'\n\n{}\n",
        handler(route, &lookup)
    )
}

fn handler(route: &str, lookup: &str) -> String {
    format!("router.get('/{route}/:id', signedIn, async (req, res) => {{\n{lookup}\n  res.json(row)\n}})")
}

fn unchecked(route: &str) -> String {
    format!("  const row = await db('{route}').find(req.params.id)")
}

fn checked(route: &str) -> String {
    format!(
        "  const mine = db('{route}').ownedBy(req.account)\n  const row = await mine.find(req.params.id)\n  \
         if (!row) return res.sendStatus(404)"
    )
}

pub fn scripted() -> impl FnMut(&Request) -> Response + Send {
    let (mut random, mut throttled) = (fastrand::Rng::with_seed(8), false);
    move |request| {
        let title = request.prompt().lines().next().unwrap_or_default();
        let (verb, subject) = title.split_once(' ').unwrap_or_default();
        let route = subject.trim_start_matches("routes/").trim_end_matches(".js");
        let turn = request.turn();
        let seconds = match (verb, route, turn) {
            ("Review", "orders", 2) if !std::mem::replace(&mut throttled, true) => {
                return ApiError::RateLimited { retry_after: Some(2) }.into();
            }
            ("Review", "uploads", 2) => {
                let refusal = ApiError::BadRequest("the request holds an image that cannot be read".into());
                return Response::error(refusal).after(Duration::from_millis(900));
            }
            ("Review", "refunds", 3) => 17.0,
            ("Fix", "exports", 2) => 22.0,
            ("Refute", ..) => 0.6 + random.f64() * 0.7,
            ("Triage" | "Summarise", ..) => 4.0,
            _ => 0.9 + random.f64() * 1.2,
        };
        let usage = Usage {
            input_tokens: random.u64(40..400),
            cache_read_tokens: 7_000 + 4_000 * turn as u64,
            cache_write_tokens: random.u64(1_500..4_500),
            output_tokens: (seconds * 300.0) as u64,
        };
        reply(verb, route, turn).usage(usage).after(Duration::from_secs_f64(seconds))
    }
}

fn reply(verb: &str, route: &str, turn: usize) -> Response {
    let file = format!("routes/{route}.js");
    let read = |thought: &str| Response::thinking(thought).and_tool("Read", json!({ "file_path": file }));
    match (verb, turn) {
        ("List", 1) => Response::tool("Glob", json!({ "pattern": "routes/*.js" })),
        ("List", _) => Response::structured(json!({ "files": ROUTES.map(|route| format!("routes/{route}.js")) })),
        ("Review", 1) => read("First, how the handler loads its record."),
        ("Review", 2) => Response::text("Now whether it scopes the query anywhere.")
            .and_tool("Grep", json!({ "pattern": "ownedBy", "path": file })),
        ("Review", _) => {
            let vulnerable = UNCHECKED.contains(&route) || FALSE_ALARMS.contains(&route);
            let evidence = if vulnerable { "line 5 loads the record by its id alone" } else { "line 5 scopes it" };
            Response::structured(json!({ "vulnerable": vulnerable, "evidence": evidence }))
        }
        ("Refute", 1) => read("A middleware may check the owner before this runs."),
        ("Refute", _) => Response::structured(json!({ "holds": UNCHECKED.contains(&route) })),
        ("Triage", _) => Response::thinking("Every finding is the same unscoped lookup.").and_text(PLAN),
        ("Fix", 1) => read("The other routes use ownedBy(), so this one should too."),
        ("Fix", 2) => {
            let (old, new) = (handler(route, &unchecked(route)), handler(route, &checked(route)));
            Response::text("The lookup ignores the account. Scoping it:")
                .and_tool("Edit", json!({ "file_path": file, "old_string": old, "new_string": new }))
        }
        ("Fix", _) => Response::text(format!("GET /{route}/:id now loads only the caller's own records.")),
        _ => Response::text(format!("Routes that loaded a record by its id alone now check its owner. {PLAN}")),
    }
}
