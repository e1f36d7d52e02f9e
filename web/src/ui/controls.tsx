// Inputs whose value is a parameter of the URL.
import { useEffect, useState } from "preact/hooks";
import { type Changes, change, useLocation } from "../data/location";

interface Bound {
  name: string;
  label: string;
  /** What else a change must reset. */
  also?: Changes;
}

export function Search({ name, label, also }: Bound) {
  const value = useLocation().parameters.get(name) ?? "";
  const [typed, setTyped] = useState<string>();
  useEffect(() => {
    if (typed === undefined) return;
    const timer = setTimeout(() => {
      change({ ...also, [name]: typed || null });
      setTyped(undefined);
    }, 150);
    return () => clearTimeout(timer);
  }, [typed, name, also]);
  return (
    <input
      type="search"
      class="search"
      aria-label={label}
      placeholder={label}
      value={typed ?? value}
      onInput={(event) => setTyped(event.currentTarget.value)}
    />
  );
}

export function Select({
  name,
  label,
  also,
  options,
  none,
}: Bound & { options: string[]; none: string }) {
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
          {option}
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
