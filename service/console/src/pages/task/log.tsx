import { useLayoutEffect, useMemo, useRef } from "react";
import { size } from "../../logic/format";
import { terminalText } from "../../logic/terminal_text";
import { Card } from "../../widgets/layout";
import { Note } from "../../widgets/text";

/** It follows the log's end, unless the person has scrolled up. */
function Log({ log }: { log: Uint8Array }) {
  const pieces = useMemo(() => terminalText(new TextDecoder().decode(log)), [log]);
  const element = useRef<HTMLPreElement>(null);
  const lastEnd = useRef(0);

  useLayoutEffect(() => {
    const pre = element.current;
    if (!pre) return;
    const end = pre.scrollHeight - pre.clientHeight;
    if (pre.scrollTop >= Math.min(lastEnd.current, end) - 8) pre.scrollTop = end;
    lastEnd.current = end;
  }, [pieces]);

  return (
    <pre ref={element} className="log" tabIndex={0} role="group" aria-label="Log">
      {pieces.map(({ text, style }, i) => (
        <span key={i} className={style}>
          {text}
        </span>
      ))}
    </pre>
  );
}

/** `end` is how many bytes were logged in all. */
export const LogCard = ({ log, end }: { log: Uint8Array; end: number }) => (
  <Card title="Log">
    {end > log.length && (
      <Note>
        The log is cut: these are the last {size(log.length)} of {size(end)}.
      </Note>
    )}
    {log.length > 0 ? <Log log={log} /> : <Note>Nothing is logged.</Note>}
  </Card>
);
