//! The server's log: one line per event on standard error, as text or JSON.

use std::fmt;

use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;
use zabra_config::Config;

/// Starts logging as `config` asks.
pub(crate) fn start(config: &Config) {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(config.logging.level.parse().unwrap_or(Level::INFO))
        .log_internal_errors(false)
        .event_format(Line {
            json: config.logging.json,
            server: config.engine.id.0,
        })
        .init();
}

/// `text` with its control characters spelled out, so that it cannot forge a line.
pub(crate) fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

struct Line {
    json: bool,
    server: u64,
}

impl<S, F> FormatEvent<S, F> for Line
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    F: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, F>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut time = String::new();
        SystemTime.format_time(&mut Writer::new(&mut time))?;
        let level = event.metadata().level();
        let mut fields = Fields::default();
        event.record(&mut fields);
        if self.json {
            let mut object: Map<_, _> = fields
                .0
                .into_iter()
                .map(|(name, text)| (name.into(), text.into()))
                .collect();
            object.insert("time".into(), time.into());
            object.insert("level".into(), level.as_str().into());
            object.insert("myid".into(), self.server.into());
            return writeln!(out, "{}", Value::Object(object));
        }
        write!(out, "{time} {level:5} [myid:{}]", self.server)?;
        for (name, text) in fields.0 {
            match name {
                "message" => write!(out, " {}", one_line(&text))?,
                _ => write!(out, " {name}={}", one_line(&text))?,
            }
        }
        writeln!(out)
    }
}

#[derive(Default)]
struct Fields(Vec<(&'static str, String)>);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.push((field.name(), value.to_owned()));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.0.push((field.name(), format!("{value:?}")));
    }
}
