// A digest of the user's code, by which the server tells old workers from new ones.

import { createHash } from "node:crypto";
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { type Debugger, Session } from "node:inspector";
import { dirname, relative, sep } from "node:path";
import { fileURLToPath } from "node:url";

type Script = Debugger.ScriptParsedEventDataType & { embedderName: string };

const sha256 = (content: Buffer | string): string =>
  createHash("sha256").update(content).digest("hex");

/** The user's files that this process has loaded: all but the packages in `node_modules`. */
export class LoadedCode {
  readonly #digests = new Map<string, string>(); // By path.
  readonly #folder: string;

  /** `entry` is the main file. It and its neighbours are the user's even inside `node_modules`. */
  constructor(entry: string) {
    this.#folder = dirname(existsSync(entry) ? realpathSync(entry) : entry);
  }

  /**
   * Reads the CommonJS and JSON files that were loaded since the last call. Node does not keep
   * their text, so call this soon after loading them, before a deploy can change them on disk.
   */
  noteRequiredFiles(): void {
    for (const path of Object.keys(require.cache)) {
      if (this.#isUsers(path) && !this.#digests.has(path) && existsSync(path))
        this.#digests.set(path, sha256(readFileSync(path)));
    }
  }

  /**
   * It depends on the files' contents alone, not on their paths, times or order of loading.
   * There is none if `node --permission` forbids the inspector.
   */
  version(): string | undefined {
    if (process.permission?.has("inspector") === false) return undefined;
    this.noteRequiredFiles();
    this.#noteEsModules();
    return sha256([...this.#digests.values()].sort().join());
  }

  /** Only the debugger can list ES modules. It gives a hash of each one's text as it was loaded. */
  #noteEsModules(): void {
    const session = new Session();
    session.connect();
    session.on("Debugger.scriptParsed", ({ params }) => {
      // Unlike `url`, `embedderName` is not replaced by a `sourceURL` comment in the file.
      const { embedderName: url, isModule, hash } = params as Script;
      const path = isModule && url.startsWith("file:") && fileURLToPath(url);
      if (path && this.#isUsers(path)) this.#digests.set(path, hash);
    });
    session.post("Debugger.enable"); // It reports every loaded script before it returns.
    session.disconnect();
  }

  #isUsers(path: string): boolean {
    return !relative(this.#folder, path).split(sep).includes("node_modules");
  }
}
