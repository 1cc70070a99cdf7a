// Tables of options, from the SDK's types and their doc comments.

import * as ast from "typescript/ast";
import { API } from "typescript/sync";
import { code, table } from "./markdown.js";
import { read } from "./product.js";

const SDK = "crates/puppi-runtime/sdk/node/api.d.ts";

/** What a reader should see in place of a type parameter. @type {Record<string, string>} */
const PARAMETERS = { S: "Schema", C: "string", "Cursor | null": "number | string | Date | null" };

/** @typedef {{ name: string, type: string, comment: string }} Member */

/** @type {Map<string, Member[]> | undefined} */
let parsed;

/** The members of each type that the SDK declares. Inherited ones are not repeated. */
export function declarations() {
  parsed ??= withTypes((types) => new Map([...types].map(([name, node]) => [name, members(node, "")])));
  return parsed;
}

/**
 * @template T
 * @param {(types: Map<string, ast.InterfaceDeclaration | ast.TypeAliasDeclaration>) => T} use
 */
export function withTypes(use) {
  const api = new API();
  try {
    const { statements } = api.createSourceFile("/api.d.ts", read(SDK)).sourceFile;
    const types = [...statements].filter(
      (node) => ast.isInterfaceDeclaration(node) || ast.isTypeAliasDeclaration(node),
    );
    return use(new Map(types.map((node) => [node.name.getText(), node])));
  } finally {
    api.close();
  }
}

/** @param {string[]} types */
export function options(...types) {
  const rows = types.flatMap((type) => {
    const found = declarations().get(type);
    if (!found?.length) throw new Error(`${SDK} has no type ${type} with members`);
    const bare = found.find((member) => !member.comment);
    if (bare) throw new Error(`${type}.${bare.name} needs a doc comment in ${SDK}`);
    return found.map((member) => [code(member.name), code(member.type), member.comment]);
  });
  return table(["Name", "Type", "Meaning"], rows);
}

/**
 * @param {ast.Node} node
 * @param {string} prefix The names of the objects that it is nested in.
 * @returns {Member[]}
 */
function members(node, prefix) {
  if (ast.isInterfaceDeclaration(node) || ast.isTypeLiteralNode(node)) {
    return [...node.members].flatMap((member) => describe(member, prefix));
  }
  if (ast.isUnionTypeNode(node) || ast.isIntersectionTypeNode(node)) {
    return [...node.types].flatMap((type) => members(type, prefix));
  }
  return ast.isTypeAliasDeclaration(node) || ast.isParenthesizedTypeNode(node) ? members(node.type, prefix) : [];
}

/**
 * @param {ast.Node} node
 * @param {string} prefix
 * @returns {Member[]}
 */
function describe(node, prefix) {
  if (!ast.isPropertySignatureDeclaration(node) && !ast.isMethodSignatureDeclaration(node)) return [];
  // `never` only rules an option out of one arm of a union.
  if (!node.type || node.type.getText() === "never") return [];
  const name = prefix + node.name.getText();
  const comment = commentOf(node);
  const type = typeName(node.type);
  if (ast.isMethodSignatureDeclaration(node)) {
    const parameters = [...node.parameters].map((one) => one.name.getText() + (one.questionToken ? "?" : ""));
    return [{ name: `${name}(${parameters.join(", ")})`, type, comment }];
  }
  return [{ name: name + (node.postfixToken ? "?" : ""), type, comment }, ...members(node.type, `${name}.`)];
}

/**
 * A type without the parts that only the compiler needs.
 * @param {ast.Node} node
 * @returns {string}
 */
function typeName(node) {
  const text = node.getText();
  if (PARAMETERS[text]) return PARAMETERS[text];
  if (ast.isTypeLiteralNode(node)) return "object";
  if (ast.isFunctionTypeNode(node)) return "function";
  if (ast.isParenthesizedTypeNode(node)) return typeName(node.type);
  if (ast.isUnionTypeNode(node)) return [...node.types].map(typeName).join(" | ");
  return text
    .replace(/<(NoInfer<S>|ReadRow<S>|S|R|unknown)>|readonly /g, "")
    .replace(/^Readonly<(.*)>$/, "$1")
    .replace(/\b(R|ReadRow)\b/g, "Row");
}

/** @param {ast.Node} node */
export function commentOf(node) {
  const trivia = node.getFullText().slice(0, -node.getText().length);
  return trivia
    .replace(/\/\*\*|\*\/|^ *\* /gm, "")
    .trim()
    .replace(/\s+/g, " ");
}
