// The call that the form describes, as a command.

import { asCurl, type Body, outputFileOf } from "../../logic/submission";
import type { Handler } from "../../server/messages";
import { storedToken } from "../../server/token";
import { announce } from "../../widgets/announcements";
import { Actions, Card, Preformatted } from "../../widgets/layout";
import { Note } from "../../widgets/text";

/** The newer `navigator.clipboard` is missing from a page that comes over plain HTTP. */
function copy(text: string): void {
  const fill = (event: ClipboardEvent): void => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (isCopied) announce("The command is copied.");
  else announce("The browser does not allow copying. Select the command instead.", "bad");
}

export function CurlCard({ handler, path, body }: { handler: Handler; path: string; body: Body }) {
  const token = storedToken();
  const file = outputFileOf(handler);
  const command = (given: string | boolean) =>
    asCurl(handler, new URL(path, document.baseURI).href, body, given);
  const buttons = (
    <Actions>
      <button onClick={() => copy(command(!!token))}>Copy</button>
      {token && <button onClick={() => copy(command(token))}>Copy with my token</button>}
    </Actions>
  );
  return (
    <Card title="The same call with curl" aside={buttons}>
      <Preformatted label="The command">{command(!!token)}</Preformatted>
      {file && (
        <Note>The output may not be text, so the command saves it, or the error, as {file}.</Note>
      )}
    </Card>
  );
}
