import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML"];
/** What tests/browser/page/yard.js gives the functions that tests run in the page. */
const IN_PAGE = "greenroom yard game simulation start join rival drawnX ask until failureOf client world stick log hub";

export default [
  { ignores: ["target", "**/dist", "**/generated"] },
  js.configs.recommended,
  ...typescript.configs.recommended.map((config) => ({ ...config, files: ["**/*.ts"] })),
  {
    languageOptions: { globals: globals.browser },
    rules: {
      "eqeqeq": "error",
      "prefer-const": "error",
      "max-len": ["error", 120],
      "max-lines": ["error", 299],
      "no-restricted-properties": ["error", ...MARKUP.map((property) => ({ property, message: "Use textContent." }))],
    },
  },
  { files: ["tests/browser/**", "**/build.js", "**/start.js"], languageOptions: { globals: globals.node } },
  {
    files: ["tests/browser/{api.test,bench,failures.test,play.test,replay.test}.js"],
    languageOptions: { globals: Object.fromEntries(IN_PAGE.split(" ").map((name) => [name, "readonly"])) },
  },
];
