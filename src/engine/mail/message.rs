//! Writes a message, as text and HTML. Of a target it names only the host, and no header holds a customer's words.

use std::time::{Duration, SystemTime};

use askama::Template;
use lettre::Address;
use lettre::address::Envelope;
use lettre::message::header::{self, ContentType, HeaderName, HeaderValue};
use lettre::message::{Attachment, Mailbox, Mailboxes, Message, MultiPart, SinglePart};

use super::smtp::MailServer;
use crate::model::access::organisation::Organisation;
use crate::model::access::visit::{self, UI_ROOT};
use crate::model::branding::{Branding, OWN_NAME};
use crate::model::delivery::health::Health;
use crate::model::error::{Error, Result};
use crate::model::excerpt::excerpt;
use crate::model::subscription::{Status, Subscription};
use crate::model::time::Timestamp;

/// The rest are only counted.
const LISTED: usize = 50;
const LOGO_ID: &str = "logo@branding";

/// How a subscription that had an alert stands now. The worst comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Disabled,
    Failing,
    Paused,
    Enabled,
    Working,
}

impl Standing {
    fn words(self) -> &'static str {
        match self {
            Self::Disabled => "disabled",
            Self::Failing => "failing",
            Self::Paused => "paused",
            Self::Enabled => "enabled again",
            Self::Working => "working again",
        }
    }
}

/// What is said of one subscription.
pub struct Notice {
    name: String,
    host: String,
    standing: Standing,
    sentences: String,
}

impl Notice {
    pub fn new(subscription: &Subscription, health: &Health, was_disabled: bool) -> Self {
        let settings = &subscription.settings;
        let standing = match settings.status {
            Status::Disabled => Standing::Disabled,
            Status::Paused => Standing::Paused,
            Status::Active if health.is_failing() => Standing::Failing,
            Status::Active if was_disabled => Standing::Enabled,
            Status::Active => Standing::Working,
        };
        let mut sentences = Vec::from_iter(settings.disabled_reason.clone());
        sentences.extend(last_failure(health, standing));
        let consequence = match standing {
            Standing::Disabled => Some("It gets no new events until you enable it."),
            _ if was_disabled => {
                Some("It missed the events that came while it was disabled, which you can recover.")
            }
            Standing::Paused => Some("Its events wait until you resume it."),
            _ => None,
        };
        sentences.extend(consequence.map(String::from));
        sentences.extend(match health.dead {
            ..=0 => None,
            1 => Some("1 delivery ran out of attempts, and you can send it again.".into()),
            dead => {
                Some(format!("{dead} deliveries ran out of attempts, and you can send them again."))
            }
        });
        let (name, host) = (one_line(&settings.name), settings.target.host().into());
        Self { name, host, standing, sentences: sentences.join(" ") }
    }
}

fn last_failure(health: &Health, standing: Standing) -> Option<String> {
    let at = jiff::Timestamp::from_millisecond(health.last_failure_at?.0).ok()?;
    let at = at.strftime("%-d %b %Y at %H:%M UTC");
    // What follows an error's first clause can name a redirect's path, an event's data or a flag of the server.
    let error = health.trouble.last_error.as_deref().filter(|_| standing == Standing::Failing);
    let clause = error.and_then(|error| error.split([':', ';']).next());
    // A fault of Hookwell's own is the operator's business.
    Some(match clause.filter(|clause| !clause.contains(OWN_NAME)) {
        Some(clause) => {
            format!("It last failed on {at}: {}.", one_line(clause).trim_end_matches('.'))
        }
        None => format!("It last failed on {at}."),
    })
}

/// So that a name cannot pass for lines of the message.
fn one_line(text: &str) -> String {
    let breaks = |letter: char| letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}');
    excerpt(text, 100).replace(breaks, " ")
}

pub struct Letter<'a> {
    branding: &'a Branding,
    server: &'a MailServer,
    organisation: String,
    headline: String,
    listed: Vec<Notice>,
    unlisted: usize,
    link: String,
}

#[derive(Template)]
#[template(path = "mail/alerts.txt")]
struct Text<'a> {
    letter: &'a Letter<'a>,
}

#[derive(Template)]
#[template(path = "mail/alerts.html")]
struct Html<'a> {
    letter: &'a Letter<'a>,
    logo_id: Option<&'static str>,
}

impl<'a> Letter<'a> {
    pub fn new(
        server: &'a MailServer,
        branding: &'a Branding,
        organisation: &Organisation,
        mut notices: Vec<Notice>,
    ) -> Self {
        notices.sort_by_key(|notice| notice.standing);
        let (headline, unlisted) = (headline(&notices), notices.len().saturating_sub(LISTED));
        notices.truncate(LISTED);
        let link = branding.portal_url.clone().unwrap_or_else(|| {
            // Only the operator's own organisations are sent to its sign-in form.
            let section = if organisation.is_built_in() { "orgs" } else { visit::section(false) };
            format!("{}{UI_ROOT}/{section}/{}/webhooks", server.public_url, organisation.id)
        });
        let organisation = one_line(&organisation.name);
        Self { branding, server, organisation, headline, listed: notices, unlisted, link }
    }

    /// The bytes that follow `DATA`.
    pub fn format(&self, to: &[Address], now: Timestamp) -> Result<Vec<u8>> {
        let (brand, Mailbox { name, email }) =
            (self.branding.shown_name(), self.server.from.clone());
        let envelope = Envelope::new(Some(email.clone()), to.into()).map_err(Error::internal)?;
        // It keeps out-of-office replies away.
        let automatic = HeaderName::new_from_ascii_str("Auto-Submitted");
        let message = Message::builder()
            .envelope(envelope)
            .date(SystemTime::UNIX_EPOCH + Duration::from_millis(now.0.max(0) as u64))
            .message_id(Some(format!("<{:032x}@{}>", fastrand::u128(..), email.domain())))
            .from(Mailbox::new(name.or(Some(brand.into())), email))
            .header(header::To::from(Mailboxes::from_iter(to.iter().cloned().map(Mailbox::from))))
            .subject(format!("[{brand}] {}", self.headline))
            .raw_header(HeaderValue::new(automatic, "auto-generated".into()))
            .multipart(self.parts()?);
        Ok(message.map_err(Error::internal)?.formatted())
    }

    fn parts(&self) -> Result<MultiPart> {
        let logo = self.branding.logo_image();
        let text = Text { letter: self }.render().map_err(Error::internal)?;
        let html = Html { letter: self, logo_id: logo.is_some().then_some(LOGO_ID) };
        let html = SinglePart::html(html.render().map_err(Error::internal)?);
        let both = MultiPart::alternative().singlepart(SinglePart::plain(text));
        let Some(logo) = logo else { return Ok(both.singlepart(html)) };
        let media_type = ContentType::parse(&logo.media_type()).map_err(Error::internal)?;
        let image =
            Attachment::new_inline_with_name(LOGO_ID.into(), format!("logo.{}", logo.format));
        let image = image.body(logo.bytes, media_type);
        Ok(both.multipart(MultiPart::related().singlepart(html).singlepart(image)))
    }
}

/// The notices are sorted by their standing.
fn headline(notices: &[Notice]) -> String {
    if let [only] = notices {
        return format!("Your webhook to {} is {}", only.host, only.standing.words());
    }
    let groups = notices.chunk_by(|one, next| one.standing == next.standing);
    let counts = groups.enumerate().map(|(place, alike)| {
        let whose = if place == 0 { " of your webhooks" } else { "" };
        let verb = if alike.len() == 1 { "is" } else { "are" };
        format!("{}{whose} {verb} {}", alike.len(), alike[0].standing.words())
    });
    counts.collect::<Vec<_>>().join(", ")
}
