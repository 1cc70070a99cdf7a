//! What `tsc` and zod make of the SDK. `scripts/test` installs both.

use serde_json::json;

use crate::harness::*;

fn started() -> Project {
    let project = Project::empty();
    project.cli("init").exits(0);
    project
}

fn type_check(project: &Project) -> Output {
    Output::of(project.program(repository().join("node_modules/.bin/tsc")).arg("--noEmit"))
}

fn with_zod(project: &Project) {
    std::fs::create_dir(project.path("node_modules")).unwrap();
    std::os::unix::fs::symlink(repository().join("node_modules/zod"), project.path("node_modules/zod")).unwrap();
}

#[test]
fn a_new_project_and_the_example_type_check_with_nothing_installed() {
    let (project, shop) = (started(), Project::copy_of(&repository().join("examples/shop")));
    type_check(&project).exits(0);
    type_check(&shop).exits(0);
    let types = |project: &Project| std::fs::read_to_string(project.path("puppi-env.d.ts")).unwrap();
    assert!(types(&project) == types(&shop), "the example's types are out of date: run `puppi deploy` there");
}

#[test]
fn each_form_of_schema_types_emit_and_rows() {
    let project = started();
    with_zod(&project);
    let forms = [
        r#"{ id: "integer", note: "string|null" }"#,
        r#"{ columns: [{ name: "id", type: "integer" }, { name: "note", type: "string", nullable: true }, { name: "x", type: "date", optional: true }] }"#,
        "z.object({ id: z.int(), note: z.string().nullable() })",
    ];
    let assets = forms.map(|schema| {
        format!(
            r#"source({{ key: "a", schema: {schema},
              run: async (ctx) => {{
                await ctx.emit([{{ id: 1, note: null, extra: true }}]);
                // @ts-expect-error
                await ctx.emit([{{ id: "1", note: null }}]);
                // @ts-expect-error
                await ctx.emit({{ id: null, note: "" }});
                // @ts-expect-error
                await ctx.emit({{ note: "" }});
              }},
              checks: {{ custom: {{ c: {{ run: ({{ rows }}) => {{
                // @ts-expect-error
                rows.map((row) => row.note.length);
                return {{ result: rows.every((row) => row.id + 1 > 0) ? "pass" : "fail" }};
              }} }} }} }} }});"#
        )
    });
    project.put(
        "src/pipeline.ts",
        format!("import {{ source }} from \"@puppi/sdk\";\nimport {{ z }} from \"zod\";\n{}", assets.join("\n")),
    );
    type_check(&project).exits(0);
}

#[test]
fn a_zod_schema_gives_columns() {
    let project = Project::new("");
    with_zod(&project);
    project.deploy(
        r#"import { z } from "zod";
        source({ key: "a", run() {}, schema: z.object({ i: z.int(), f: z.number().nullable(), s: z.enum(["x"]), b: z.boolean().optional(),
          d: z.iso.date(), t: z.iso.datetime(), when: z.date(), big: z.bigint(), j: z.array(z.string()), either: z.union([z.string(), z.int()]) }) });"#,
    );
    let schema = &project.asset("a")["schema"];
    assert_eq!(
        pairs(schema, "name", "type"),
        "i:integer f:float s:string b:boolean d:date t:timestamp when:timestamp big:integer j:json either:json"
    );
    assert_eq!(
        [&schema[0]["nullable"], &schema[1]["nullable"], &schema[3]["optional"]],
        [&json!(null), &json!(true), &json!(true)]
    );
}

#[test]
fn the_cursor_has_its_columns_type_and_a_merge_needs_a_key() {
    let project = started();
    project.put(
        "src/pipeline.ts",
        r#"import { destination, env, source } from "@puppi/sdk";
        source({ key: "a", mode: "incremental", cursor: "at", schema: { at: "timestamp" }, run: (ctx) => {
          ctx.cursorFrom?.toISOString();
          // @ts-expect-error
          ctx.cursorFrom.toISOString();
        } });
        // @ts-expect-error
        destination({ key: "b", from: "a", postgres: { url: env("DB"), table: "t" }, write: "merge" });"#,
    );
    type_check(&project).exits(0);
}
