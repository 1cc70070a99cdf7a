//! Functions of dates, times and intervals.

pub mod calendar;
pub mod patterns;
pub mod spelling;
mod zones;

use bigdecimal::BigDecimal;
use chrono::Datelike;
use puppi_core::{Error, Result};

use self::calendar::{DAY, HOUR, Interval, MINUTE, SECOND, Unit};
use super::datum::{Datum, out_of_range};
use super::definition::{Definition, rust, sql};
use super::numbers::division_by_zero;

fn date(moment: i128) -> Result<Datum<'static>> {
    Ok(Datum::Date(moment.div_euclid(DAY).try_into().map_err(|_| out_of_range("date"))?))
}

fn midnight(date: &Datum) -> i128 {
    i128::from(date.integer()) * DAY
}

fn time(nanos: i128) -> Datum<'static> {
    Datum::Time(nanos.rem_euclid(DAY) as i64)
}

fn micros(seconds: f64) -> Result<i128> {
    let nanos = || (seconds.trunc() as i128 * 1_000_000 + (seconds.fract() * 1e6).round_ties_even() as i128) * 1000;
    (seconds.abs() < 1e15).then(nanos).ok_or_else(|| out_of_range("timestamp"))
}

fn no_field(name: &str, of: &str) -> Error {
    Error::failed(format!("{of} has no field {name:?}"))
        .hint("use one such as year, month, week, day, dow, hour or epoch")
}

/// Whether the field of this name can have a fraction.
pub fn has_fraction(name: &str) -> bool {
    name.eq_ignore_ascii_case("epoch") || matches!(Unit::named(name), Ok(Unit::Nanos(1_000_000 | SECOND)))
}

/// A field of a time, in nanoseconds of its unit. Seconds include their fraction.
fn time_field(unit: i128, time: i128) -> i128 {
    match unit {
        HOUR => time / HOUR * SECOND,
        MINUTE => time / MINUTE % 60 * SECOND,
        _ => time % MINUTE * (SECOND / unit),
    }
}

/// In billionths.
fn field(name: &str, of: &Datum) -> Result<i128> {
    let (name, whole) = (name.to_ascii_lowercase(), |number: i32| i128::from(number) * SECOND);
    let unit = Unit::named(&name).ok();
    Ok(match (of, name.as_str(), unit) {
        (Datum::Interval(own), "epoch", _) => calendar::length(*own) + i128::from(own.months / 12) * 21 * DAY / 4,
        (Datum::Interval(own), _, Some(Unit::Nanos(unit))) => time_field(unit, own.nanoseconds.into()),
        (Datum::Interval(own), _, Some(Unit::Days(1))) => whole(own.days),
        (Datum::Interval(own), _, Some(Unit::Months(1))) => whole(own.months % 12),
        (Datum::Interval(own), _, Some(Unit::Months(3))) => whole(own.months % 12 / 3 + 1),
        (Datum::Interval(own), _, Some(Unit::Months(months))) => whole(own.months / months),
        (Datum::Interval(_), ..) => return Err(no_field(&name, "an interval")),
        (Datum::Time(own), "epoch", _) => (*own).into(),
        (Datum::Time(own), _, Some(Unit::Nanos(unit))) => time_field(unit, (*own).into()),
        (Datum::Time(_), ..) => return Err(no_field(&name, "a time")),
        (_, "epoch", _) => of.nanos(),
        (_, _, Some(Unit::Nanos(unit))) => time_field(unit, of.nanos().rem_euclid(DAY)),
        _ => {
            let at = calendar::civil(of.nanos())?;
            whole(match (name.as_str(), unit) {
                (_, Some(Unit::Days(1))) | ("dayofmonth", _) => at.day() as i32,
                (_, Some(Unit::Days(_))) | ("weekofyear", _) => at.iso_week().week() as i32,
                (_, Some(Unit::Months(months @ (1 | 3)))) => at.month0() as i32 / months + 1,
                (_, Some(Unit::Months(months @ (12 | 120)))) => at.year() / (months / 12),
                (_, Some(Unit::Months(months))) => (at.year() - 1) / (months / 12) + 1,
                ("dow" | "dayofweek" | "weekday", _) => at.weekday().num_days_from_sunday() as i32,
                ("isodow", _) => at.weekday().number_from_monday() as i32,
                ("doy" | "dayofyear", _) => at.ordinal() as i32,
                ("isoyear", _) => at.iso_week().year(),
                ("timezone" | "timezone_hour" | "timezone_minute", _) => 0,
                _ => return Err(no_field(&name, "a timestamp")),
            })
        }
    })
}

fn truncate_interval(a: &[Datum]) -> Result<Datum<'static>> {
    let [months, days, nanos] = calendar::parts(a[1].interval());
    match Unit::named(a[0].text())? {
        Unit::Months(width) => calendar::interval(months - months % i128::from(width), 0, 0),
        Unit::Days(1) => calendar::interval(months, days, 0),
        Unit::Days(_) => Err(no_field("week", "an interval")),
        Unit::Nanos(width) => calendar::interval(months, days, nanos - nanos % width),
    }
    .map(Datum::from)
}

/// The whole units between two moments.
fn date_sub(a: &[Datum]) -> Result<Datum<'static>> {
    let (from, to) = (a[1].nanos(), a[2].nanos());
    let count = match Unit::named(a[0].text())? {
        Unit::Nanos(width) => (to - from) / width,
        Unit::Days(days) => (to - from) / (i128::from(days) * DAY),
        Unit::Months(width) => {
            let (low, high) = (from.min(to), from.max(to));
            let months = calendar::boundaries(Unit::Months(1), low, high)?;
            let is_short = calendar::add(low, calendar::interval(months, 0, 0)?)? > high;
            (months - i128::from(is_short)) / i128::from(width) * (to - from).signum()
        }
    };
    Ok((count as i64).into())
}

fn negative(own: &Datum) -> Result<Interval> {
    calendar::sum(Interval::ZERO, own.interval(), -1)
}

pub const DEFINITIONS: &[Definition] = &[
    rust("cast(text) date", |a| date(spelling::parse_timestamp(a[0].text(), "date")?.day)),
    rust("cast(text) timestamptz", |a| {
        spelling::parse_timestamp(a[0].text(), "timestamp")?.in_utc().map(Datum::Timestamp)
    }),
    rust("cast(text) timestamp", |a| {
        spelling::parse_timestamp(a[0].text(), "timestamp").map(|own| Datum::Timestamp(own.day + own.time))
    }),
    rust("cast(text) time", |a| Ok(time((spelling::parse_time(a[0].text())? + 500) / 1000 * 1000))),
    rust("cast(text) interval", |a| Ok(spelling::parse_interval(a[0].text(), Unit::Nanos(SECOND))?.into())),
    rust("cast(date) timestamp", |a| Ok(Datum::Timestamp(midnight(&a[0])))),
    rust("cast(timestamp) timestamp", |a| Ok(a[0].clone())),
    rust("cast(timestamp) date", |a| date(a[0].nanos())),
    rust("cast(timestamp) time", |a| Ok(time(a[0].nanos()))),
    rust("cast(interval) time", |a| Ok(time(a[0].interval().nanoseconds.into()))),
    rust("cast(time) interval", |a| Ok(Interval::new(0, 0, a[0].integer()).into())),
    rust("cast(date) text", |a| Ok(spelling::date_text(midnight(&a[0]))?.into())),
    rust("cast(time) text", |a| Ok(spelling::time_text(a[0].integer().into()).into())),
    rust("cast(timestamptz) text", |a| Ok((spelling::timestamp_text(a[0].nanos())? + "+00").into())),
    rust("cast(timestamp) text", |a| Ok(spelling::timestamp_text(a[0].nanos())?.into())),
    rust("cast(interval) text", |a| Ok(spelling::interval_text(a[0].interval()).into())),
    sql("_json_timestamp(timestamptz)", "replace($1::text, ' ', 'T') || ':00'"),
    sql("_json_timestamp(timestamp)", "replace($1::text, ' ', 'T')"),
    rust("_key(interval) nanos", |a| Ok(BigDecimal::from(calendar::length(a[0].interval())).into())),
    rust("_key(timestamp) nanos", |a| Ok(BigDecimal::from(a[0].nanos()).into())),
    rust("_rounded(timestamp, integer) same", |a| {
        let unit = 10_i128.pow(9 - a[1].integer().clamp(0, 9) as u32);
        Ok(Datum::Timestamp((a[0].nanos() + unit / 2).div_euclid(unit) * unit))
    }),
    rust("_interval(text, text) interval", |a| {
        Ok(spelling::parse_interval(a[0].text(), Unit::named(a[1].text())?)?.into())
    }),
    rust("_interval(float, text) interval", |a| Ok(spelling::amount(a[0].float(), Unit::named(a[1].text())?)?.into())),
    rust("_interval_parts(interval) integer[]", |a| {
        let own = a[0].interval();
        Ok([own.months.into(), own.days.into(), own.nanoseconds].into_iter().collect())
    }),
    rust("_interval_of(integer, integer, integer) interval", |a| {
        Ok(calendar::interval(a[0].integer().into(), a[1].integer().into(), a[2].integer().into())?.into())
    }),
    rust("_negative(interval) interval", |a| Ok(negative(&a[0])?.into())),
    rust("+(date, integer) date", |a| date(midnight(&a[0]) + midnight(&a[1]))),
    rust("-(date, date) integer", |a| Ok((a[0].integer() - a[1].integer()).into())),
    rust("-(date, integer) date", |a| date(midnight(&a[0]) - midnight(&a[1]))),
    rust("-(timestamp, same) interval", |a| Ok(calendar::difference(a[0].nanos() - a[1].nanos())?.into())),
    rust("+(timestamp, interval) same", |a| calendar::add(a[0].nanos(), a[1].interval()).map(Datum::Timestamp)),
    rust("-(timestamp, interval) same", |a| calendar::add(a[0].nanos(), negative(&a[1])?).map(Datum::Timestamp)),
    rust("+(date, time) timestamp", |a| Ok(Datum::Timestamp(midnight(&a[0]) + i128::from(a[1].integer())))),
    rust("+(time, interval) time", |a| Ok(time(i128::from(a[0].integer()) + i128::from(a[1].interval().nanoseconds)))),
    rust("-(time, time) interval", |a| Ok(Interval::new(0, 0, a[0].integer() - a[1].integer()).into())),
    sql("-(time, interval)", "$1 + -$2"),
    rust("+(interval, interval) interval", |a| Ok(calendar::sum(a[0].interval(), a[1].interval(), 1)?.into())),
    rust("-(interval, interval) interval", |a| Ok(calendar::sum(a[0].interval(), a[1].interval(), -1)?.into())),
    rust("*(interval, float) interval", |a| Ok(calendar::scaled(a[0].interval(), |own| own * a[1].float())?.into())),
    rust("/(interval, float) interval", |a| match a[1].float() {
        0.0 => Err(division_by_zero()),
        divisor => Ok(calendar::scaled(a[0].interval(), |own| own / divisor)?.into()),
    }),
    sql("+(integer, date)", "$2 + $1"),
    sql("+(interval, timestamp)", "$2 + $1"),
    sql("+(interval, time)", "$2 + $1"),
    sql("+(time, date)", "$2 + $1"),
    sql("*(float, interval)", "$2 * $1"),
    rust("_field(text, any) whole", |a| Ok(((field(a[0].text(), &a[1])? / SECOND) as i64).into())),
    rust("_fractional_field(text, any) fraction", |a| Ok(BigDecimal::new(field(a[0].text(), &a[1])?.into(), 9).into())),
    sql("year(any)", "extract(year from $1)::bigint"),
    sql("quarter(any)", "extract(quarter from $1)::bigint"),
    sql("month(any)", "extract(month from $1)::bigint"),
    sql("week weekofyear(any)", "extract(week from $1)::bigint"),
    sql("day dayofmonth(any)", "extract(day from $1)::bigint"),
    sql("dayofweek weekday(any)", "extract(dow from $1)::bigint"),
    sql("isodow(any)", "extract(isodow from $1)::bigint"),
    sql("isoyear(any)", "extract(isoyear from $1)::bigint"),
    sql("dayofyear(any)", "extract(doy from $1)::bigint"),
    sql("hour(any)", "extract(hour from $1)::bigint"),
    sql("minute(any)", "extract(minute from $1)::bigint"),
    sql("second(any)", "trunc(extract(second from $1))::bigint"),
    sql("epoch(any)", "extract(epoch from $1)::float8"),
    sql("epoch_ms(timestamp)", "floor(extract(epoch from $1) * 1000)::bigint"),
    sql("epoch_us(timestamp)", "floor(extract(epoch from $1) * 1000000)::bigint"),
    sql("to_unixtime(timestamp)", "floor(extract(epoch from $1))::bigint"),
    rust("epoch_ms to_timestamp_millis(integer) timestamp", |a| {
        Ok(Datum::Timestamp(i128::from(a[0].integer()) * 1_000_000))
    }),
    rust("make_timestamp to_timestamp_micros(integer) timestamp", |a| {
        Ok(Datum::Timestamp(i128::from(a[0].integer()) * 1000))
    }),
    sql("to_timestamp_millis(timestamp)", "date_trunc('millisecond', $1)"),
    sql("to_timestamp_micros(timestamp)", "date_trunc('microsecond', $1)"),
    sql("monthname(timestamp)", "strftime($1, '%B')"),
    sql("dayname(timestamp)", "strftime($1, '%A')"),
    sql("last_day(timestamp)", "(date_trunc('month', $1) + interval '1 month -1 day')::date"),
    sql("date to_date(any)", "$1::date"),
    rust("_truncate(timestamp, text) same", |a| {
        calendar::truncate(a[0].nanos(), Unit::named(a[1].text())?).map(Datum::Timestamp)
    }),
    sql("date_trunc datetrunc(text, timestamp)", "_truncate($2, $1)"),
    sql("date_trunc datetrunc(text, date)", "_truncate($2::timestamptz, $1)"),
    // In DuckDB, a century starts in the year that ends in 00.
    sql(
        "_truncate_from_00(timestamp, text)",
        "case when $2 ~* '^(cent|millen)' then _truncate($1 + interval '1 year', $2) - interval '1 year' else _truncate($1, $2) end",
    ),
    sql("date_trunc datetrunc(text, time)", "_truncate(date '2000-01-01' + $2, $1)::time"),
    rust("date_trunc datetrunc(text, interval) interval", truncate_interval),
    sql("date_trunc(text, timestamp, text)", "_truncate($2::timestamptz at time zone $3, $1) at time zone $3"),
    rust("_bin(timestamp, interval, timestamp) same", |a| {
        calendar::bin(a[1].interval(), a[0].nanos(), a[2].nanos()).map(Datum::Timestamp)
    }),
    sql("date_bin time_bucket(interval, timestamp, timestamp)", "_bin($2, $1, $3)"),
    sql("date_bin(interval, timestamp)", "_bin($2, $1, timestamp 'epoch')"),
    sql(
        "time_bucket(interval, timestamp)",
        "_bin($2, $1, case when (_interval_parts($1))[1] = 0 then date '2000-01-03' else date '2000-01-01' end)",
    ),
    sql("time_bucket(interval, date)", "time_bucket($1, $2::timestamp)::date"),
    rust("date_diff datediff(text, timestamp, timestamp) integer", |a| {
        let count = calendar::boundaries(Unit::named(a[0].text())?, a[1].nanos(), a[2].nanos())?;
        Ok(i64::try_from(count).map_err(|_| out_of_range("difference"))?.into())
    }),
    rust("date_sub datesub(text, timestamp, timestamp) integer", date_sub),
    sql("dateadd date_add(text, float, timestamp)", "$3 + _interval($2, $1)"),
    sql("date_add(any, any)", "$1 + $2"),
    sql("date_sub date_subtract(any, interval)", "$1 - $2"),
    sql("add_months(timestamp, integer)", "($1 + _interval($2, 'month'))::date"),
    rust("age(timestamp, timestamp) interval", |a| Ok(calendar::age(a[0].nanos(), a[1].nanos())?.into())),
    sql("age(timestamp)", "age(current_date, $1)"),
    rust("justify_hours(interval) interval", |a| {
        let [months, days, nanos] = calendar::parts(a[0].interval());
        Ok(calendar::interval(months, (days * DAY + nanos) / DAY, (days * DAY + nanos) % DAY)?.into())
    }),
    rust("justify_days(interval) interval", |a| {
        let [months, days, nanos] = calendar::parts(a[0].interval());
        Ok(calendar::interval((months * 30 + days) / 30, (months * 30 + days) % 30, nanos)?.into())
    }),
    rust("justify_interval(interval) interval", |a| {
        let all = calendar::length(a[0].interval());
        Ok(calendar::interval(all / DAY / 30, all / DAY % 30, all % DAY)?.into())
    }),
    rust("make_date(integer, integer, integer) date", |a| {
        date(calendar::midnight(calendar::date(a[0].integer(), a[1].integer(), a[2].integer())?))
    }),
    rust("make_time(integer, integer, float) time", |a| {
        let nanos = calendar::clock(a[0].integer(), a[1].integer(), micros(a[2].float())?)?;
        if nanos < DAY { Ok(time(nanos)) } else { Err(out_of_range("time of day")) }
    }),
    sql(
        "make_timestamp(integer, integer, integer, integer, integer, float)",
        "make_date($1, $2, $3) + make_time($4, $5, $6)",
    ),
    sql(
        "make_timestamptz(integer, integer, integer, integer, integer, float)",
        "make_timestamp($1, $2, $3, $4, $5, $6)::timestamptz",
    ),
    sql(
        "make_timestamptz(integer, integer, integer, integer, integer, float, text)",
        "make_timestamp($1, $2, $3, $4, $5, $6) at time zone $7",
    ),
    sql(
        "make_interval(integer, integer, integer, integer, integer, integer, float)",
        "_interval_of($1 * 12 + $2, $3 * 7 + $4, ($5 * 60 + $6) * 60000000000) + _interval($7, 'second')",
    ),
    sql("to_years(integer)", "_interval($1, 'year')"),
    sql("to_months(integer)", "_interval($1, 'month')"),
    sql("to_weeks(integer)", "_interval($1, 'week')"),
    sql("to_days(integer)", "_interval($1, 'day')"),
    sql("to_hours(integer)", "_interval($1, 'hour')"),
    sql("to_minutes(integer)", "_interval($1, 'minute')"),
    sql("to_seconds(float)", "_interval($1, 'second')"),
    rust("timezone(text, timestamptz) timestamp", |a| zones::to_local(a[1].nanos(), a[0].text()).map(Datum::Timestamp)),
    rust("timezone(text, timestamp) timestamptz", |a| zones::to_utc(a[1].nanos(), a[0].text()).map(Datum::Timestamp)),
    // In DuckDB, the offset in a name such as `UTC+3` counts eastward.
    sql("_eastward(text)", "case when $1 ~* '^(utc|gmt)?[-+]' then translate($1, '+-', '-+') else $1 end"),
    sql("timezone(text, date)", "timezone($1, $2::timestamptz)"),
    sql("timezone(interval, timestamptz)", "$2::timestamp + $1"),
    sql("timezone(interval, timestamp)", "($2 - $1)::timestamptz"),
    sql("to_local_time(timestamp)", "$1::timestamp"),
    rust("to_char date_format(timestamptz, text) text", |a| {
        Ok(patterns::to_char(a[0].nanos(), a[1].text(), true)?.into())
    }),
    rust("to_char date_format(timestamp, text) text", |a| {
        Ok(patterns::to_char(a[0].nanos(), a[1].text(), false)?.into())
    }),
    rust("to_char(interval, text) text", |a| Ok(patterns::interval_to_char(a[0].interval(), a[1].text())?.into())),
    sql("to_char(time, text)", "to_char($1::interval, $2)"),
    // These have DuckDB's fields, in which `%f` is microseconds and `%g` milliseconds.
    rust("strftime(timestamp, text) text", |a| {
        Ok(patterns::strftime(
            a[0].nanos(),
            &[("%f", "%6f"), ("%g", "%3f"), ("%x", "%F"), ("%c", "%F %T"), ("%z", "+00")]
                .iter()
                .fold(a[1].text().to_owned(), |all, (own, meant)| all.replace(own, meant)),
        )?
        .into())
    }),
    rust("strptime(text, text) timestamp", |a| {
        patterns::strptime(a[0].text(), &a[1].text().replace(".%f", "%.f").replace(".%g", "%.f")).map(Datum::Timestamp)
    }),
    rust("strptime(text, text[]) timestamp", |a| {
        let tried =
            a[1].items().iter().map(|pattern| patterns::strptime(a[0].text(), &pattern.text().replace(".%f", "%.f")));
        tried.reduce(Result::or).transpose().map(|own| own.map(Datum::Timestamp).into())
    }),
    sql("yearweek(any)", "isoyear($1) * 100 + week($1)"),
    sql("strftime(text, timestamp)", "strftime($2, $1)"),
    rust("to_timestamp(float) timestamptz", |a| micros(a[0].float()).map(Datum::Timestamp)),
    sql("to_timestamp(timestamp)", "$1"),
    sql("to_timestamp(text)", "case when $1 ~ '^-?[0-9.]+$' then to_timestamp($1::float8) else $1::timestamptz end"),
    rust("to_timestamp(text, text...) timestamptz", |a| {
        let tried = a[1..].iter().map(|pattern| patterns::to_timestamp(a[0].text(), pattern.text()));
        tried.reduce(Result::or).transpose().map(|own| own.map(Datum::Timestamp).into())
    }),
    sql("to_date(text, text)", "to_timestamp($1, $2)::date"),
    sql("to_date(text, text, text)", "to_timestamp($1, $2, $3)::date"),
    sql("from_unixtime(integer)", "to_timestamp($1)::timestamp"),
    sql("from_unixtime(integer, text)", "to_timestamp($1)"),
    sql("isfinite(timestamp)", "$1 = $1"),
];
