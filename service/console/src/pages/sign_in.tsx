// Giving a token.

import { useState } from "react";
import { call } from "../server/api";
import { explain, needsToken } from "../server/errors";
import type { Stats } from "../server/messages";
import { storedToken, storeToken } from "../server/token";
import { Field, Form } from "../widgets/controls";
import { Actions } from "../widgets/layout";
import { Problem } from "../widgets/text";

const NOT_ACCEPTED = "The server does not accept that token.";

interface SignInProps {
  /** False if the server answers without a token. */
  isNeeded: boolean;
  onSignedIn: () => void;
}

export function SignInPage({ isNeeded, onSignedIn }: SignInProps) {
  const [token, setToken] = useState("");
  const [problem, setProblem] = useState(() =>
    isNeeded && storedToken() ? "The server no longer accepts your token." : "",
  );

  async function signIn(): Promise<void> {
    try {
      const { role } = await call<Stats>("Stats", {}, undefined, {
        Authorization: `Bearer ${token}`,
      });
      // Where no token is needed, any is taken, and only an admin's changes anything.
      if (!isNeeded && !storedToken() && role !== "ROLE_ADMIN") return setProblem(NOT_ACCEPTED);
      storeToken(token, role);
      onSignedIn();
    } catch (error) {
      setProblem(needsToken(error) ? NOT_ACCEPTED : explain(error));
    }
  }

  return (
    <>
      <h1>Sign in</h1>
      <Form className="card narrow" onSubmit={() => void signIn()}>
        <Field label="Token" hint="It is kept in this tab until you close it.">
          <input
            type="password"
            required
            autoFocus
            pattern="[!-~]+"
            autoComplete="off"
            value={token}
            onChange={(event) => setToken(event.target.value.trim())}
          />
        </Field>
        {problem && <Problem>{problem}</Problem>}
        <Actions>
          <button className="primary">Sign in</button>
        </Actions>
      </Form>
    </>
  );
}
