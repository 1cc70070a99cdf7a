// Every command and option, from the binary's own help.

import { code, table } from "./markdown.js";
import { puppi } from "./product.js";

/**
 * The terms under one heading of a help text, each with its description.
 * @param {string} help
 * @param {string} heading
 */
function entries(help, heading) {
  const section = help.split(`\n${heading}:\n`)[1]?.split(/\n\n(?=\S)/)[0] ?? "";
  // A description that wraps is indented further than any term.
  const lines = section.replace(/\n+ {7,}/g, "  ").split("\n");
  return lines.filter(Boolean).map((line) => {
    const [term = "", ...description] = line.trim().split(/ {2,}/);
    return { term, description: description.join(" ") };
  });
}

/** @param {string} description */
const sentences = (description) =>
  `${description.replace(/ \[(default|possible values): (.*?)\]/g, (_, label, value) => `. ${label === "default" ? "Default" : "One of"}: ${value}`)}.`;

/** @param {{ term: string, description: string }[]} options */
const optionTable = (options) =>
  table(
    ["Argument", "Meaning"],
    options.map(({ term, description }) => [code(term), sentences(description)]),
  );

/**
 * The commands that a help text lists. One that has commands of its own stands for those.
 * @param {string} help
 * @param {string[]} above
 * @returns {{ name: string, description: string, usage: string | undefined, options: ReturnType<typeof entries>, own: string }[]}
 */
function listedIn(help, above) {
  const listed = entries(help, "Commands").filter(({ term }) => term !== "help");
  return listed.flatMap(({ term, description }) => {
    const words = [...above, term];
    const own = puppi([...words, "--help"]);
    const inner = listedIn(own, words);
    const options = [...entries(own, "Arguments"), ...entries(own, "Options")].filter(
      (one) => !one.term.endsWith("--help"),
    );
    const usage = own.match(/^Usage: (.*)$/m)?.[1];
    return inner.length > 0 ? inner : [{ name: words.join(" "), description, usage, options, own }];
  });
}

export function readHelp() {
  const help = puppi(["--help"]);
  return { everywhere: [...entries(help, "Everywhere"), ...entries(help, "Options")], commands: listedIn(help, []) };
}

export function commands() {
  const help = readHelp();
  const index = help.commands.map(({ name, description }) => [
    `[${code(name)}](#puppi-${name.replace(" ", "-")})`,
    `${description}.`,
  ]);
  const sections = help.commands.flatMap(({ name, description, usage, options }) => [
    `## puppi ${name}`,
    `${description}.`,
    `\`\`\`text\n${usage}\n\`\`\``,
    ...(options.length > 0 ? [optionTable(options)] : []),
  ]);
  const shared = ["## General options", optionTable(help.everywhere)];
  return [table(["Command", "What it does"], index), ...shared, ...sections].join("\n\n");
}
