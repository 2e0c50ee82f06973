//! Dates, as exports write them and as spreadsheets write them again. A time with no offset is in UTC.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;
use shunt_engine::UnixSeconds;

use super::values::is_nothing;

const NO_DATE: &str = "is not a date, such as 2030-01-31 or 2030-01-31T12:00:00Z";
const AMBIGUOUS: &str = "may have the day or the month first; name --date-order, or write it as 2030-01-31";
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const CLOCKS: [&str; 4] = ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
/// Spreadsheets count days from the end of 1899.
const SPREADSHEET_DAY_OF_1970: f64 = 25_569.0;

/// Of a date such as 05/03/2024.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    /// Day, month, year
    Dmy,
    /// Month, day, year
    Mdy,
}

/// The only order in which the cell is a date.
pub(super) fn order_shown_by(cell: &str) -> Option<DateOrder> {
    match [DateOrder::Dmy, DateOrder::Mdy].map(|order| read(cell, Some(order)).is_ok()) {
        [true, false] => Some(DateOrder::Dmy),
        [false, true] => Some(DateOrder::Mdy),
        _ => None,
    }
}

/// An error continues a sentence about the cell.
pub(super) fn read(cell: &str, order: Option<DateOrder>) -> Result<Option<UnixSeconds>, &'static str> {
    if is_nothing(cell) || cell == "0" || cell.starts_with("0000-00-00") || cell.eq_ignore_ascii_case("never") {
        return Ok(None);
    }
    let standard = || cell.parse::<Timestamp>().or_else(|_| Offset::UTC.to_timestamp(cell.parse::<DateTime>()?)).ok();
    let time = numbered(cell).or_else(standard).map_or_else(|| spelt(cell, order), Ok)?;
    time.as_second().try_into().map(Some).map_err(|_| "is before 1970")
}

/// Unix seconds or milliseconds, or a spreadsheet's count of days.
fn numbered(cell: &str) -> Option<Timestamp> {
    let number: f64 = cell.replace(',', ".").parse().ok()?;
    let seconds = match cell.bytes().take_while(u8::is_ascii_digit).count() {
        5 => ((number - SPREADSHEET_DAY_OF_1970) * 86_400.0).round(),
        9 | 10 => number,
        12 | 13 => number / 1000.0,
        _ => return None,
    };
    Timestamp::from_second(seconds as i64).ok()
}

fn spelt(cell: &str, order: Option<DateOrder>) -> Result<Timestamp, &'static str> {
    let hour_at = cell.find(':').map(|colon| cell[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let (day, clock) = cell.split_at(hour_at.unwrap_or(cell.len()));
    let (time, offset) =
        if clock.is_empty() { (Time::midnight(), Offset::UTC) } else { time_of_day(clock).ok_or(NO_DATE)? };
    offset.to_timestamp(date(day.trim_end_matches('T'), order)?.to_datetime(time)).map_err(|_| NO_DATE)
}

fn date(text: &str, order: Option<DateOrder>) -> Result<Date, &'static str> {
    let (text, mut month, mut numbers) = (text.to_ascii_lowercase(), None, Vec::new());
    for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty() && *word != "at") {
        let digits = ["st", "nd", "rd", "th"].iter().find_map(|end| word.strip_suffix(end)).unwrap_or(word);
        match (digits.parse::<i16>(), MONTHS.iter().position(|name| word.starts_with(name))) {
            (Ok(number), _) => numbers.push(number),
            (_, Some(at)) => month = Some(at as i16 + 1),
            _ if WEEKDAYS.iter().any(|name| word.starts_with(name)) => {}
            _ => return Err(NO_DATE),
        }
    }
    let of = |year: i16, month: i16, day: i16| {
        let century = match year {
            ..70 => 2000,
            70..100 => 1900,
            _ => 0,
        };
        Date::new(century + year, month.try_into().ok()?, day.try_into().ok()?).ok()
    };
    let date = match (month, &numbers[..]) {
        (Some(month), &[year @ (100..), day] | &[day, year]) | (None, &[year @ (100..), month, day]) => {
            of(year, month, day)
        }
        (None, &[first, second, year]) => {
            // Only those who put the day first write dots.
            let order = order.or(text.contains('.').then_some(DateOrder::Dmy));
            match (order, of(year, second, first), of(year, first, second)) {
                (Some(DateOrder::Dmy), date, _) | (Some(DateOrder::Mdy), _, date) => date,
                (None, Some(one), Some(other)) if one != other => return Err(AMBIGUOUS),
                (None, one, other) => one.or(other),
            }
        }
        _ => None,
    };
    date.ok_or(NO_DATE)
}

fn time_of_day(text: &str) -> Option<(Time, Offset)> {
    let text = text.replace(['\u{a0}', '\u{202f}'], " ");
    let (clock, length) = CLOCKS.iter().find_map(|format| BrokenDownTime::parse_prefix(format, &text).ok())?;
    let zone = text.get(length..)?.trim();
    let offset = match ["UTC", "GMT", "Z"].iter().find_map(|name| zone.strip_prefix(name)).unwrap_or(zone) {
        "" => Offset::UTC,
        offset => BrokenDownTime::parse("%z", offset.replace(':', "")).ok()?.offset()?,
    };
    Some((clock.to_time().ok()?, offset))
}
