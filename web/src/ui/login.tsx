import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { setToken } from "../api/http";
import { Failure } from "./controls";

export function Login({ error, onToken }: { error: string | undefined; onToken: () => void }): VNode {
  const input = useRef<HTMLInputElement>(null);
  const [isKept, setKept] = useState(false);
  useEffect(() => input.current?.select(), [error]);
  const submit = (event: Event) => {
    event.preventDefault();
    setToken(input.current?.value.trim(), isKept ? localStorage : sessionStorage);
    onToken();
  };
  // The input has no name, so that not even a plain submit could put the token into a URL.
  return (
    <main>
      <form class="card stack login" onSubmit={submit}>
        <h2>Log in</h2>
        <p>This server needs a token. Its operator can give you one.</p>
        <label>
          Token{" "}
          <input
            ref={input}
            type="password"
            required
            pattern="[ -~]+"
            title="Letters, digits and signs of ASCII"
            autocomplete="current-password"
          />
        </label>
        <label class="check">
          <input type="checkbox" checked={isKept} onChange={() => setKept(!isKept)} /> Stay logged in on this
          device
        </label>
        <Failure error={error} />
        <button class="primary">Log in</button>
      </form>
    </main>
  );
}
