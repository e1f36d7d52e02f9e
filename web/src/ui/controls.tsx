// Inputs whose value is a parameter of the URL.
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { type Changes, change, useLocation } from "../data/location";

interface Bound {
  name: string;
  label: string;
  /** What else a change must reset. */
  also?: Changes;
}

/** What is typed goes to the URL after a pause. The URL comes back only if something else changes it. */
export function Search({ name, label, also, isShort }: Bound & { isShort?: boolean }) {
  const value = useLocation().parameters.get(name) ?? "";
  const input = useRef<HTMLInputElement>(null);
  const sent = useRef<string | null>(null);
  const timer = useRef(0);
  useLayoutEffect(() => {
    if (input.current && value !== sent.current) input.current.value = value;
    sent.current = value;
  }, [value]);
  useEffect(() => () => clearTimeout(timer.current), []);
  const send = () => {
    sent.current = input.current?.value ?? "";
    change({ ...also, [name]: sent.current || null });
  };
  return (
    <input
      ref={input}
      type="search"
      class={isShort ? "search short" : "search"}
      aria-label={label}
      placeholder={label}
      onInput={() => {
        clearTimeout(timer.current);
        timer.current = window.setTimeout(send, 150);
      }}
    />
  );
}

export function Select({
  name,
  label,
  also,
  options,
  none,
  textOf = String,
}: Bound & { options: string[]; none: string; textOf?: (option: string) => string }) {
  const value = useLocation().parameters.get(name) ?? "";
  return (
    <select
      aria-label={label}
      value={value}
      onChange={(event) => change({ ...also, [name]: event.currentTarget.value || null })}
    >
      <option value="">{none}</option>
      {[...new Set([...options, value])].filter(Boolean).map((option) => (
        <option key={option} value={option}>
          {textOf(option)}
        </option>
      ))}
    </select>
  );
}

export function Choice({
  name,
  label,
  also,
  options,
  value,
}: Bound & { options: Record<string, string>; value: string }) {
  return (
    <fieldset class="choice" aria-label={label}>
      {Object.entries(options).map(([option, text]) => (
        <button
          key={option}
          type="button"
          aria-pressed={option === value}
          onClick={() => change({ ...also, [name]: option })}
        >
          {text}
        </button>
      ))}
    </fieldset>
  );
}

export function Toggle({ name, label }: Bound) {
  const isOn = useLocation().parameters.has(name);
  return (
    <button type="button" aria-pressed={isOn} onClick={() => change({ [name]: isOn ? null : 1 })}>
      {label}
    </button>
  );
}
