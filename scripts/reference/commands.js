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

export function readHelp() {
  const help = puppi(["--help"]);
  const listed = entries(help, "Commands").filter(({ term }) => term !== "help");
  const each = listed.map(({ term, description }) => {
    const own = puppi([term, "--help"]);
    const options = [...entries(own, "Arguments"), ...entries(own, "Options")];
    const usage = own.match(/^Usage: (.*)$/m)?.[1];
    return { name: term, description, usage, options: options.filter((one) => !one.term.endsWith("--help")), own };
  });
  return { everywhere: [...entries(help, "Everywhere"), ...entries(help, "Options")], commands: each };
}

export function commands() {
  const help = readHelp();
  const index = help.commands.map(({ name, description }) => [`[${code(name)}](#puppi-${name})`, `${description}.`]);
  const sections = help.commands.flatMap(({ name, description, usage, options }) => [
    `## puppi ${name}`,
    `${description}.`,
    `\`\`\`text\n${usage}\n\`\`\``,
    ...(options.length > 0 ? [optionTable(options)] : []),
  ]);
  const shared = ["## General options", optionTable(help.everywhere)];
  return [table(["Command", "What it does"], index), ...shared, ...sections].join("\n\n");
}
