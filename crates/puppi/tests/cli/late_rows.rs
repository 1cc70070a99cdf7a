//! Incremental models whose inputs take rows late, or correct them. Each is held against the same query built whole.

use serde_json::json;

use crate::feeds::{deliver, feed, table};
use crate::harness::*;

/// `v` is the cursor, and `{}` stands for the filter.
fn models(key: &str, options: &str, query: &str) -> String {
    let [filtered, whole] =
        ["($cursorFrom is null or v > $cursorFrom)", "true"].map(|filter| query.replace("{}", filter));
    format!(
        r#"model({{ key: "{key}", mode: "incremental", cursor: "v", sql: "{filtered}", {options} }});
        model({{ key: "{key}_whole", sql: "{whole}" }});"#
    )
}

#[test]
fn random_late_rows_updates_and_corrections_leave_each_model_equal_to_a_whole_build() {
    let all = [
        ("plain", "", "select id, v from a where v % 5 <> 0 and {}"),
        ("keyed", r#"primaryKey: "id""#, "select id, v from a where v % 5 <> 0 and {}"),
        ("counted", "", "select count(*) as id, v from a where {} group by v"),
        ("summed", r#"primaryKey: "v""#, "select sum(id) as id, v from a where {} group by v"),
        ("common", "", "select count(*) as id, v from a where {} group by v having count(*) > 1"),
        (
            "lagged",
            r#"primaryKey: "v""#,
            "select * from (select sum(id) - lag(sum(id)) over (order by v) as id, v from a group by v) where {}",
        ),
        ("paired", "", "select * from (select b.id, a.v from a join a b on b.v = a.v - 1) where {}"),
        ("staged", "", "select id, v from stage where {}"),
    ];
    let code: String = all.iter().map(|(key, options, query)| models(key, options, query)).collect();
    let source = feed(r#"onChange: "replace""#, r#"primaryKey: "id", retention: { keep: 0 }"#);
    let project = Project::new(&format!(r#"{source}{code}model({{ key: "stage", sql: "select * from a" }});"#));
    let mut random = 11_u64;
    let mut below = |bound| {
        random = random * 48271 % 2_147_483_647;
        (random >> 4) % bound
    };
    for round in 0..setting("PUPPI_ROUNDS", 14) {
        let rows: String = (0..3).map(|_| format!("{}:{} ", below(14), 1 + below(6) + round)).collect();
        deliver(&project, &(100 + if round > 2 && below(4) == 0 { below(round) } else { round }).to_string(), &rows);
        project.json("run", 0);
        project.json("gc", 0);
        let differences = all.map(|(key, ..)| {
            format!("(select '{key}' k, id, v from {key} except all select '{key}', id, v from {key}_whole) union all (select '{key}', id, v from {key}_whole except all select '{key}', id, v from {key})")
        });
        assert_eq!(project.query(&differences.join(" union all ")), json!([]), "round {round}");
    }
}

#[test]
fn rows_that_no_late_row_touches_keep_the_values_of_their_day() {
    let joined =
        "select a.id, a.v, p.price from a cross join prices p where ($cursorFrom is null or a.v > $cursorFrom)";
    let project = Project::new(&format!(
        r#"{}source({{ key: "prices", run: feed("prices") }}); model({{ key: "b", mode: "incremental", cursor: "v", sql: "{joined}" }});"#,
        feed("", "")
    ));
    for (price, rows) in [(1, "1:10"), (2, "2:20"), (3, "3:10")] {
        project.feed("prices", json!([{ "v": 0, "price": price }]));
        deliver(&project, &price.to_string(), rows);
        project.json("run", 0);
    }
    assert_eq!(pairs(&project.rows("b"), "id", "price"), "1:1 2:2 3:3");
}

#[test]
fn an_input_that_keeps_only_recent_rows_adds_late_ones_and_takes_none_away() {
    let code = models("b", "", "select id, v from a where {}")
        + &models("counted", "", "select count(*) as id, v from a where {} group by v");
    let project = Project::new(&format!(r#"source({{ key: "a", file: "in/now.csv" }});{code}"#));
    for rows in ["1:1 2:2", "1:1 2:2 3:2", "4:3"] {
        deliver(&project, "now", rows);
        project.json("run", 0);
    }
    deliver(&project, "now", "5:2 6:4");
    let run = project.json("run", 1);
    assert_eq!(results(attempt(&run, "counted")), "history.late_rows:fail");
    assert_eq!([table(&project, "b"), table(&project, "counted")], ["1:1 2:2 3:2 4:3 5:2 6:4", "1:1 1:3 2:2"]);
}

#[test]
fn code_reads_again_from_a_late_or_corrected_row() {
    let code = |key: &str, options: &str, query: &str| {
        format!(
            r#"model({{ key: "{key}", mode: "incremental", {options}, run: (ctx) => ctx.query(`{query}`, [ctx.cursorFrom ?? 0]) }});"#
        )
    };
    let (plain, summed) = ("select id, v from ${ctx.input('a')} where v > $1", "sum(id) as id, v");
    let all = [
        feed(r#"onChange: "replace""#, r#"primaryKey: "id""#),
        r#"model({ key: "stage", sql: "select * from a" });"#.into(),
        code("keyed", r#"cursor: "v", primaryKey: "id""#, plain),
        code("plain", r#"cursor: "v""#, plain),
        code("staged", r#"cursor: "v""#, &plain.replace("'a'", "'stage'")),
        code("renamed", r#"cursor: "at""#, &plain.replace("id, v", "id, v, v as at")),
        code("summed", r#"cursor: "v", primaryKey: "v""#, &(plain.replace("id, v", summed) + " group by v")),
    ];
    let project = Project::new(&all.concat());
    for (name, rows, expected, sums) in [
        ("1", "1:10 2:20 4:10", "1:10 2:20 4:10", "2:20 5:10"),
        ("2", "3:15", "1:10 2:20 3:15 4:10", "2:20 3:15 5:10"),
        ("3", "1:30", "1:30 2:20 3:15 4:10", "1:30 2:20 3:15 4:10"),
        ("2", "7:20", "1:30 2:20 4:10 7:20", "1:30 4:10 9:20"),
    ] {
        deliver(&project, name, rows);
        project.json("run", 0);
        assert_eq!(["keyed", "plain", "staged", "renamed"].map(|key| table(&project, key)), [expected; 4], "{rows}");
        assert_eq!(table(&project, "summed"), sums, "{rows}");
    }
}

#[test]
fn code_that_makes_its_cursor_from_a_time_reads_again_from_a_late_row() {
    let code = |unit: &str, cast: &str| {
        let query = format!(
            "select * from (select count(*) as n, date_trunc('{unit}', at)::{cast} as since from ${{ctx.input('a')}} group by 2) where since > $1::{cast}"
        );
        format!(
            r#"model({{ key: "by_{unit}", mode: "incremental", cursor: "since", run: (ctx) => ctx.query(`{query}`, [ctx.cursorFrom ?? "2000-01-01"]),
                schema: {{ n: "integer", since: "{}" }} }});"#,
            cast.trim_end_matches("tz")
        )
    };
    let source = r#"source({ key: "a", mode: "incremental", file: "in/*.csv", schema: { at: "timestamp" } });"#;
    let models = [code("hour", "timestamptz"), code("day", "date"), code("week", "date"), code("month", "timestamptz")];
    let project = Project::new(&(source.to_owned() + &models.concat()));
    for (at, count) in ["03-05 10:10", "03-05 10:20", "04-09 08:30", "03-12 09:30", "04-30 23:59"].into_iter().zip(1..)
    {
        project.put(&format!("in/{count}.csv"), format!("at\n2025-{at}:00\n"));
        project.json("run", 0);
        for unit in ["hour", "day", "week", "month"] {
            assert_eq!(
                project.query(&format!("select sum(n) as n from by_{unit}")),
                json!([{ "n": count }]),
                "{unit}, {at}"
            );
        }
    }
}

/// A model whose cursor is `at`. In its query, `$1` is the cursor's value.
fn coded(key: &str, query: &str) -> String {
    let query = query.replace("{a}", "${ctx.input('a')}").replace("{b}", "${ctx.input('b')}");
    format!(
        r#"model({{ key: "{key}", mode: "incremental", cursor: "at", run: (ctx) => ctx.query(`{query}`, [ctx.cursorFrom ?? 0]) }});"#
    )
}

fn ids(project: &Project, key: &str) -> String {
    let rows = project.query(&format!("select string_agg(id::text, ' ' order by id) as ids from {key}"));
    rows[0]["ids"].as_str().unwrap().to_owned()
}

#[test]
fn code_whose_cursor_is_in_no_column_is_tried_on_the_changed_rows() {
    let computed = [
        ("computed", "select id, v * 100 as at from {a} where v * 100 > $1"),
        ("clocked", "select id, v * 100 as at, ${Date.now()} as loaded from {a} where v * 100 > $1"),
        ("from_one", "select id, v - 19 as at from {a} where v - 19 > $1 or $1 = 0"),
        (
            "whole",
            "select id, v * 100 as at from {a} where v * 100 > $1 and 1 / (select count(*) from {a} where id = 5) = 1",
        ),
    ];
    let own = [
        ("counting", "select id, $1 + 1 as at from {a}"),
        ("stamped", "select id, ${Date.now()} as at from {a} where $1 >= 0"),
    ];
    let models: String = computed.iter().chain(&own).map(|(key, query)| coded(key, query)).collect();
    let project = Project::new(&(feed(r#"onChange: "replace""#, "") + &models));
    let mut loaded = Vec::new();
    for (name, rows) in [("1", "5:20"), ("2", "6:40"), ("3", "7:30 8:50"), ("2", "9:35")] {
        deliver(&project, name, rows);
        project.json("run", 0);
        loaded.push(project.query("select loaded from clocked where id = 5"));
    }
    assert_eq!(computed.map(|(key, _)| ids(&project, key)), ["5 7 8 9"; 4]);
    assert_eq!(own.map(|(key, _)| ids(&project, key)), ["5 5 5 5 6 6 7 7 8 8 9"; 2]);
    assert_eq!(loaded[0], loaded[3]);
}

#[test]
fn code_with_a_computed_cursor_over_recent_rows_adds_late_ones_or_is_held() {
    let plain = coded("plain", "select id, v * 100 as at from {a} where v * 100 > $1");
    let counted = coded("counted", "select count(*) as id, v * 100 as at from {a} where v * 100 > $1 group by 2");
    let project = Project::new(&format!(r#"source({{ key: "a", file: "in/now.csv" }});{plain}{counted}"#));
    for rows in ["1:1 2:3 3:3", "2:3 3:3 4:2 5:4"] {
        deliver(&project, "now", rows);
        project.json("run", 0);
    }
    assert_eq!(["plain", "counted"].map(|key| ids(&project, key)), ["1 2 3 4 5", "1 1 1 2"]);
    deliver(&project, "now", "3:3 6:3 7:3 5:4");
    assert_eq!(results(attempt(&project.json("run", 1), "counted")), "history.late_rows:fail");
}

#[test]
fn code_follows_a_second_input_that_has_the_cursor_by_another_name_unless_it_is_joined_in() {
    let source = r#"source({ key: "b", mode: "incremental", file: "more/*.csv" });"#;
    let both =
        coded("both_inputs", "select id, v as at from (select * from {a} union all select * from {b}) where v > $1");
    let joined = coded("joined", "select (select count(*) from {b}) as id, v as at from {a} where v > $1");
    let project = Project::new(&[&feed("", ""), source, &both, &joined].concat());
    deliver(&project, "1", "1:50");
    for (id, time) in [(2, 20), (3, 10)] {
        project.put(&format!("more/{id}.csv"), format!("id,time\n{id},{time}\n"));
        project.json("run", 0);
    }
    assert_eq!(["both_inputs", "joined"].map(|key| ids(&project, key)), ["1 2 3", "1"]);
}

#[test]
fn code_that_gives_fewer_rows_than_it_was_asked_for_again_is_held() {
    let run = r#"(ctx) => ctx.query(`select * from ${ctx.input("a")} where v > $1 order by v limit 1`, [ctx.cursorFrom ?? 0])"#;
    let project = Project::new(&format!(
        r#"{}model({{ key: "b", mode: "incremental", cursor: "v", run: {run} }});"#,
        feed("", "")
    ));
    for (name, rows, code) in [("1", "1:10", 0), ("2", "2:20", 0), ("3", "3:5", 1)] {
        deliver(&project, name, rows);
        project.json("run", code);
    }
    assert_eq!(table(&project, "b"), "1:10 2:20");
}

#[test]
fn a_local_run_takes_in_late_rows_as_a_real_one_does() {
    let stage = r#"model({ key: "stage", sql: "select * from a" });"#;
    let staged = models("staged", "", "select count(*) as id, v from stage where {} group by v");
    let code = coded("coded", "select id, v as at from {a} where v > $1");
    let project = Project::new(&[&feed("", r#"primaryKey: "id""#), stage, &staged, &code].concat());
    for (name, rows, counts) in [("1", "1:10 2:20", [2, 2]), ("2", "3:15", [3, 3]), ("3", "3:20 4:10", [2, 4])] {
        deliver(&project, name, rows);
        for command in ["run --local", "run"] {
            let run = project.json(command, 0);
            assert_eq!(
                json!(["staged", "coded"].map(|key| attempt(&run, key)["rows"].clone())),
                json!(counts),
                "{command}"
            );
        }
    }
}

#[test]
fn a_null_in_a_key_matches_a_null() {
    let project = Project::new(&feed("", r#"primaryKey: ["day", "id"]"#));
    for (name, rows) in [("1", "1,1,1\n1,,2\n2,,3"), ("2", "1,,20")] {
        project.put(&format!("in/{name}.csv"), format!("day,id,v\n{rows}\n"));
        project.json("run", 0);
    }
    assert_eq!(table(&project, "a"), "1:1 null:3 null:20");
}
