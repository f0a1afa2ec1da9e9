import js from "@eslint/js";
import globals from "globals";
import ts from "typescript";

const { exclude } = ts.readConfigFile("tsconfig.json", ts.sys.readFile).config;

export default [
  { ignores: [...exclude, ".*/", "!.ci/"] },
  js.configs.recommended,
  {
    languageOptions: { ecmaVersion: 2023, globals: globals.browser },
    rules: { eqeqeq: ["error", "smart"], "no-var": "error", "prefer-const": "error" },
  },
];
