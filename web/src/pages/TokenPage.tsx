import { useState } from "preact/hooks";
import { setToken } from "../data/api";
import { useTitle } from "../ui/hooks";

export function TokenPage({ wasWrong }: { wasWrong: boolean }) {
  useTitle("Sign in");
  const [isMalformed, setMalformed] = useState(false);
  return (
    <form
      class="card stack token"
      onSubmit={(event) => {
        event.preventDefault();
        // A pasted token often comes with invisible characters around it.
        const token = String(new FormData(event.currentTarget).get("token")).replace(
          /^[\s\p{Cf}]+|[\s\p{Cf}]+$/gu,
          "",
        );
        event.currentTarget.reset();
        if (/^[ -~]+$/.test(token)) setToken(token);
        else setMalformed(true);
      }}
    >
      <h1>This server needs a token</h1>
      <p class="muted">
        Enter its <code>STEPWATCH_READ_TOKEN</code> or <code>STEPWATCH_TOKEN</code>. It is kept in
        this browser until you sign out.
      </p>
      {(wasWrong || isMalformed) && (
        <p class="problem" role="alert">
          {isMalformed
            ? "A token has only ASCII characters. Copy it again."
            : "The server did not accept that token."}
        </p>
      )}
      <label class="field">
        Token
        <input type="password" name="token" required ref={(input) => input?.focus()} />
      </label>
      <button type="submit" class="primary">
        Sign in
      </button>
    </form>
  );
}
