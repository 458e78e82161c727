import { useEffect, useState } from "react";

/** An address for the bytes. They have no type, so a browser that is sent there never runs them. */
export function useObjectUrl(bytes?: Uint8Array<ArrayBuffer>): string | undefined {
  const [url, setUrl] = useState<string>();
  useEffect(() => {
    if (!bytes) return;
    const made = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
    setUrl(made);
    return () => URL.revokeObjectURL(made);
  }, [bytes]);
  return bytes && url;
}
