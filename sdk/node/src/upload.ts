// A payload that can be sent again, as after a refusal. A stream is first copied to a file.

import { randomUUID } from "node:crypto";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Source } from "./types";
import { bytesOf } from "./wire";

const PIECE = 1 << 20;

export class Upload {
  private constructor(private readonly content: Buffer | FileHandle) {}

  static async of(source: Source): Promise<Upload> {
    if (typeof source === "string" || source instanceof Uint8Array)
      return new Upload(bytesOf(source));
    const path = join(tmpdir(), `threadmill-${randomUUID()}`);
    const file = await open(path, "wx+", 0o600);
    try {
      await unlink(path);
      for await (const piece of source) await file.appendFile(piece);
    } catch (error) {
      await file.close();
      throw error;
    }
    return new Upload(file);
  }

  /** Empty at the end. */
  async read(offset: number): Promise<Buffer> {
    if (Buffer.isBuffer(this.content)) return this.content.subarray(offset, offset + PIECE);
    const { buffer, bytesRead } = await this.content.read(
      Buffer.allocUnsafe(PIECE),
      0,
      PIECE,
      offset,
    );
    return buffer.subarray(0, bytesRead);
  }

  async close(): Promise<void> {
    if (!Buffer.isBuffer(this.content)) await this.content.close();
  }
}
