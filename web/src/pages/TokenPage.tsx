import { setToken } from "../data/api";
import { useTitle } from "../ui/hooks";

export function TokenPage({ wasWrong }: { wasWrong: boolean }) {
  useTitle("Sign in");
  return (
    <form
      class="card stack token"
      onSubmit={(event) => {
        event.preventDefault();
        setToken(String(new FormData(event.currentTarget).get("token")).trim());
      }}
    >
      <h1>This server needs a token</h1>
      <p class="muted">
        Enter its <code>STEPWATCH_READ_TOKEN</code> or <code>STEPWATCH_TOKEN</code>. It is kept in
        this browser until you sign out.
      </p>
      {wasWrong && (
        <p class="problem" role="alert">
          The server did not accept that token.
        </p>
      )}
      <input
        type="password"
        name="token"
        aria-label="Token"
        required
        pattern="[ -~]+"
        ref={(input) => input?.focus()}
      />
      <button type="submit" class="primary">
        Sign in
      </button>
    </form>
  );
}
