// The JSON Schema of puppi.yml, from the SDK's types and their doc comments.

import * as ast from "typescript/ast";
import { commentOf, withTypes } from "./options.js";

export const SCHEMA_FILE = "crates/puppi-project/templates/puppi.schema.json";

/** @typedef {Record<string, unknown>} Schema */
/** @typedef {Map<string, ast.InterfaceDeclaration | ast.TypeAliasDeclaration>} Types */

const TEXT = { type: "string" };
const TYPE = {
  type: "string",
  pattern: "^(string|integer|float|boolean|timestamp|date|decimal|binary|json|time|interval)( ?\\| ?null)?$",
};
/** What YAML has in the place of what only TypeScript can spell. @type {Record<string, Schema>} */
const IN_YAML = {
  string: TEXT,
  number: { type: "number" },
  boolean: { type: "boolean" },
  C: TEXT,
  Asset: TEXT,
  ColumnType: TYPE,
  Env: { type: "object", properties: { env: TEXT }, required: ["env"], additionalProperties: false },
};

export function yamlSchema() {
  return withTypes((types) => {
    /** @param {string} name */
    const named = (name) => objectOf(membersOf(types.get(name), types));
    IN_YAML.S = {
      anyOf: [
        { type: "object", additionalProperties: TYPE },
        { type: "object", properties: { columns: { type: "array", items: named("Column") } }, required: ["columns"] },
      ],
    };
    /** @param {string} name */
    const listOf = (name) => ({
      anyOf: [
        { type: "array", items: { ...named(name), required: ["key"] } },
        { type: "object", additionalProperties: named(name) },
      ],
    });
    const schema = objectOf({
      ...membersOf(types.get("Config"), types),
      sources: { description: "The assets that bring rows in.", ...listOf("SourceOptions") },
      destinations: { description: "The assets that deliver rows elsewhere.", ...listOf("DestinationOptions") },
    });
    const whole = { $schema: "http://json-schema.org/draft-07/schema#", title: "puppi.yml", ...schema };
    return `${JSON.stringify(whole)}\n`;
  });
}

/** @param {Record<string, Schema>} properties */
function objectOf(properties) {
  return { type: "object", properties, additionalProperties: false };
}

/**
 * Those of all the arms of a union.
 * @param {ast.Node | undefined} node
 * @param {Types} types
 * @returns {Record<string, Schema>}
 */
function membersOf(node, types) {
  if (!node) return {};
  if (ast.isTypeReferenceNode(node)) return membersOf(types.get(node.typeName.getText()), types);
  if (ast.isTypeAliasDeclaration(node) || ast.isParenthesizedTypeNode(node)) return membersOf(node.type, types);
  /** @type {Record<string, Schema>[]} */
  let parts = [];
  if (ast.isUnionTypeNode(node) || ast.isIntersectionTypeNode(node)) {
    parts = [...node.types].map((type) => membersOf(type, types));
  } else if (ast.isInterfaceDeclaration(node) || ast.isTypeLiteralNode(node)) {
    const parent = ast.isInterfaceDeclaration(node) && node.getText().match(/^[^{]*>? extends (\w+) \{/)?.[1];
    parts = [membersOf(types.get(parent || ""), types), ...[...node.members].map((own) => memberOf(own, types))];
  }
  /** @type {Record<string, Schema>} */
  const all = {};
  for (const [name, schema] of parts.flatMap((part) => Object.entries(part))) {
    all[name] = all[name] ? { description: schema.description, anyOf: [all[name], schema] } : schema;
  }
  return all;
}

/**
 * @param {ast.Node} node
 * @param {Types} types
 * @returns {Record<string, Schema>}
 */
function memberOf(node, types) {
  if (!ast.isPropertySignatureDeclaration(node) || !node.type) return {};
  const name = node.name.getText();
  if (node.type.getText() === "never" || name === "run" || name === "custom") return {};
  return { [name]: { description: commentOf(node), ...schemaOf(node.type, types) } };
}

/**
 * @param {ast.Node} node
 * @param {Types} types
 * @returns {Schema}
 */
function schemaOf(node, types) {
  const name = ast.isTypeReferenceNode(node) ? node.typeName.getText() : node.getText();
  if (IN_YAML[name]) return IN_YAML[name];
  // A function that gives SQL is that SQL.
  if (ast.isFunctionTypeNode(node)) return TEXT;
  if (ast.isLiteralTypeNode(node)) return { const: JSON.parse(name) };
  if (ast.isArrayTypeNode(node)) return { type: "array", items: schemaOf(node.elementType, types) };
  if (ast.isUnionTypeNode(node)) return { anyOf: [...node.types].map((type) => schemaOf(type, types)) };
  if (ast.isParenthesizedTypeNode(node) || ast.isTypeOperatorNode(node)) return schemaOf(node.type, types);
  if (ast.isTypeReferenceNode(node)) {
    const [alias, last] = [types.get(name), [...(node.typeArguments ?? [])].at(-1)];
    if (name === "Readonly" && last) return schemaOf(last, types);
    if (name === "Record" && last) return { type: "object", additionalProperties: schemaOf(last, types) };
    if (alias && ast.isTypeAliasDeclaration(alias)) return schemaOf(alias.type, types);
  }
  const members = membersOf(node, types);
  return Object.keys(members).length > 0 ? objectOf(members) : { type: "object" };
}
