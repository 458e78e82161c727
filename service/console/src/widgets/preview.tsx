// A payload or an output, shown as what it is.

import { useMemo } from "react";
import { useObjectUrl } from "../hooks/use_object_url";
import { bytesOf, type Content, SHOWN_BYTES } from "../logic/content";
import { size } from "../logic/format";
import { Preformatted } from "./layout";
import { Note } from "./text";

interface PreviewProps {
  label: string;
  content: Content;
  /** All of it, which only an image needs. */
  bytes?: Uint8Array<ArrayBuffer>;
  isCut: boolean;
}

function unquoted(json: Uint8Array): Uint8Array<ArrayBuffer> | undefined {
  try {
    return bytesOf(JSON.parse(new TextDecoder().decode(json)) as string);
  } catch {
    return undefined; // It only began like base64.
  }
}

export function Preview({ label, content, bytes, isCut }: PreviewProps) {
  const image = useMemo(
    () =>
      content.kind !== "image" ? undefined : content.isBase64 ? bytes && unquoted(bytes) : bytes,
    [content, bytes],
  );
  const url = useObjectUrl(image);
  if (content.kind === "binary") return <Note>It is not text.</Note>;
  if (content.kind === "image")
    return url ? <img src={url} alt={label} /> : <Note>It is an image.</Note>;
  return (
    <>
      <Preformatted label={label}>{content.text}</Preformatted>
      {isCut && <Note>Only the first {size(SHOWN_BYTES)} are shown.</Note>}
    </>
  );
}
