//! The operator's name and look, as its customers see them. There is one for the whole install.

use data_encoding::BASE64;
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use crate::model::limits::LOGO_BYTES;

pub const OWN_NAME: &str = "Hookwell";
pub const OWN_USER_AGENT: &str = concat!("Hookwell/", env!("CARGO_PKG_VERSION"));
const OWN_ACCENT: Color = Color([0x4f, 0x4a, 0xe0]);

/// Each field is as the operator wrote it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Branding {
    #[schema(example = "Acme Cloud")]
    pub name: Option<String>,
    /// A PNG, JPEG or WebP image, as a `data:` URL.
    pub logo: Option<String>,
    #[schema(example = "#0a7cff")]
    pub accent_color: Option<String>,
    /// Your own documentation of your webhooks.
    pub docs_url: Option<String>,
    /// The page of your application that makes a fresh portal link.
    pub portal_url: Option<String>,
}

impl Branding {
    pub fn shown_name(&self) -> &str {
        self.name.as_deref().unwrap_or(OWN_NAME)
    }

    pub fn accent(&self) -> Color {
        self.accent_color.as_deref().and_then(|text| Color::parse(text).ok()).unwrap_or(OWN_ACCENT)
    }

    pub fn logo_image(&self) -> Option<Logo> {
        Logo::parse(self.logo.as_deref()?).ok()
    }
}

pub struct Logo {
    /// `png`, `jpeg` or `webp`.
    pub format: &'static str,
    pub bytes: Vec<u8>,
}

impl Logo {
    pub fn parse(url: &str) -> Result<Self, String> {
        let (named, data) = (url.strip_prefix("data:image/"))
            .and_then(|rest| rest.split_once(";base64,"))
            .ok_or("must be a PNG, JPEG or WebP image, written as data:image/png;base64,…")?;
        let bytes = BASE64.decode(data.as_bytes());
        let bytes = bytes.map_err(|error| format!("is not valid base64: {error}"))?;
        if bytes.len() > LOGO_BYTES {
            return Err(format!("must be an image of at most {} KiB", LOGO_BYTES >> 10));
        }
        let format = match bytes[..] {
            [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => "png",
            [0xff, 0xd8, 0xff, ..] => "jpeg",
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "webp",
            _ => return Err("must be a PNG, JPEG or WebP image".into()),
        };
        if named != format {
            return Err(format!("holds an image/{format}, but names another type"));
        }
        Ok(Self { format, bytes })
    }

    pub fn media_type(&self) -> String {
        format!("image/{}", self.format)
    }
}

/// Red, green and blue.
#[derive(Clone, Copy, Debug, PartialEq, derive_more::Display)]
#[display("#{:02x}{:02x}{:02x}", _0[0], _0[1], _0[2])]
pub struct Color([u8; 3]);

impl Color {
    const BLACK: Self = Self([0; 3]);
    const WHITE: Self = Self([255; 3]);

    pub fn parse(text: &str) -> Result<Self, String> {
        let digit = |letter: char| letter.to_digit(16).map(|digit| digit as u8);
        let digits: Option<Vec<_>> =
            text.strip_prefix('#').and_then(|hex| hex.chars().map(digit).collect());
        match digits.as_deref() {
            Some(&[red, green, blue]) => Ok(Self([red, green, blue].map(|digit| digit * 17))),
            Some(six @ [_, _, _, _, _, _]) => {
                Ok(Self([0, 2, 4].map(|at| six[at] * 16 + six[at + 1])))
            }
            _ => Err("must be a hexadecimal colour, such as #0a7cff".into()),
        }
    }

    /// For text on this colour. One of black and white always has a contrast of 4.5:1 or more.
    pub fn ink(self) -> Self {
        if self.contrast(Self::WHITE) >= 4.5 { Self::WHITE } else { Self::BLACK }
    }

    /// A button under the pointer. It moves away from its ink, so its text only gets clearer.
    pub fn hovered(self) -> Self {
        self.mixed(if self.ink() == Self::WHITE { Self::BLACK } else { Self::WHITE }, 12)
    }

    fn mixed(self, other: Self, percent: u16) -> Self {
        let part = |channel: u8, share| u16::from(channel) * share;
        Self(
            [0, 1, 2].map(|at| {
                ((part(self.0[at], 100 - percent) + part(other.0[at], percent)) / 100) as u8
            }),
        )
    }

    /// As WCAG 2 defines it.
    fn contrast(self, other: Self) -> f64 {
        let [one, other] = [self, other].map(|color| color.luminance() + 0.05);
        one.max(other) / one.min(other)
    }

    fn luminance(self) -> f64 {
        let [red, green, blue] = self.0.map(|channel| match f64::from(channel) / 255.0 {
            low @ ..=0.04045 => low / 12.92,
            high => ((high + 0.055) / 1.055).powf(2.4),
        });
        0.2126 * red + 0.7152 * green + 0.0722 * blue
    }
}

/// What a theme makes of an accent.
pub struct Palette {
    /// For links.
    pub text: Color,
    /// A tint that lies behind that text.
    pub soft: Color,
}

impl Palette {
    pub fn light(accent: Color) -> Self {
        Self::new(accent, Color::WHITE, Color::BLACK, 10)
    }

    /// The surface is `--surface` of `base.css`.
    pub fn dark(accent: Color) -> Self {
        Self::new(accent, Color([0x17, 0x1a, 0x22]), Color::WHITE, 16)
    }

    fn new(accent: Color, surface: Color, ink: Color, tint: u16) -> Self {
        // No tint, and no other background of the theme, is nearer to the ink than this.
        let hardest = surface.mixed(ink, tint);
        let mut shades = (0..100).map(|percent| accent.mixed(ink, percent));
        Self {
            text: shades.find(|shade| shade.contrast(hardest) >= 4.5).unwrap_or(ink),
            soft: surface.mixed(accent, tint),
        }
    }
}

/// The name goes into the headers of mail.
pub fn check_name(name: &str) -> Result<(), String> {
    if name.contains(char::is_control) { Err("must be one line of text".into()) } else { Ok(()) }
}

/// A link is used as it was written, so it must need none of the repairs that a parser would make.
pub fn check_link(text: &str) -> Result<(), String> {
    let is_plain = ["https://", "http://"].iter().any(|start| text.starts_with(start))
        && !text.contains(|letter: char| letter.is_whitespace() || letter.is_control());
    match Url::parse(text).ok().filter(|_| is_plain) {
        Some(url) if url.username().is_empty() && url.password().is_none() => Ok(()),
        Some(_) => Err("must not hold a user name or password".into()),
        None => Err("must be a whole http or https URL, such as https://example.com/page".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_readable_on_any_accent() {
        let levels = || (0..=255).step_by(5);
        for (red, green) in levels().flat_map(|red| levels().map(move |green| (red, green))) {
            for color in levels().map(|blue| Color([red, green, blue])) {
                assert!(color.contrast(color.ink()) >= 4.5, "{color}");
            }
        }
        // The lightest grey that passes on white, and the next.
        let ink = |text| Color::parse(text).unwrap().ink().to_string();
        assert_eq!([ink("#767676"), ink("#777")], ["#ffffff", "#000000"]);
    }

    #[test]
    fn any_accent_is_readable_on_every_background_of_both_themes() {
        let styles = include_str!("../../static/css/base.css");
        let backgrounds =
            ["page", "surface", "sunken", "good-soft", "warn-soft", "bad-soft"].map(|name| {
                let (_, rest) = styles.split_once(&format!("--{name}: light-dark(")).unwrap();
                let (light, dark) = rest.split_once(')').unwrap().0.split_once(", ").unwrap();
                [light, dark].map(|text| Color::parse(text).unwrap())
            });
        let level = |number: u32| (number % 12 * 255 / 11) as u8;
        for accent in
            (0..12 * 12 * 12).map(|number| Color([number, number / 12, number / 144].map(level)))
        {
            assert!(accent.hovered().contrast(accent.ink()) >= 4.5, "{accent}");
            for (theme, Palette { text, soft }) in
                [Palette::light(accent), Palette::dark(accent)].into_iter().enumerate()
            {
                for background in backgrounds.iter().map(|both| both[theme]).chain([soft]) {
                    assert!(text.contrast(background) >= 4.5, "{accent} on {background}");
                }
            }
        }
        let blue = Color::parse("#0645ad").unwrap();
        assert_eq!(Palette::light(blue).text, blue);
    }

    #[test]
    fn any_text_is_read_or_refused_without_a_panic() {
        let pieces = ["data:image/", "png", ";base64,", "iVBORw0KGgo=", "#", "0aF", "é", "+", "="];
        let mut random = fastrand::Rng::with_seed(1);
        let (mut colors, mut logos) = (0, 0);
        for _ in 0..100_000 {
            let text: String = (0..random.usize(..5)).map(|_| pieces[random.usize(..9)]).collect();
            if let Ok(color) = Color::parse(&text) {
                assert_eq!(Color::parse(&color.to_string()), Ok(color));
                colors += 1;
            }
            logos += usize::from(Logo::parse(&text).is_ok());
        }
        assert!(colors > 0 && logos > 0);
    }
}
