// Type-checks the files that tsconfig.json includes. Plain `tsc` would also report on each excluded file
// that one of them imports.

import ts from "typescript";

const { config, error } = ts.readConfigFile("tsconfig.json", ts.sys.readFile);
const { fileNames, options, errors } = ts.parseJsonConfigFileContent(config, ts.sys, ts.sys.getCurrentDirectory());
const program = ts.createProgram(fileNames, options);
const problems = ts.sortAndDeduplicateDiagnostics([
  ...(error ? [error] : errors),
  ...fileNames.flatMap((name) => ts.getPreEmitDiagnostics(program, program.getSourceFile(name))),
]);

ts.sys.write(ts.formatDiagnostics(problems, ts.createCompilerHost(options)));
ts.sys.write(`Type errors: ${problems.length}, in ${fileNames.length} JavaScript files.\n`);
ts.sys.exit(problems.length ? 1 : 0);
