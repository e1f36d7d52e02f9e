// Pinned charts, each a list of keys. The browser keeps them for a project, and the URL for a view.
import { useEffect } from "preact/hooks";
import { change, useLocation } from "../data/location";

function keysIn(pin: string): string[][] {
  try {
    return [JSON.parse(pin).map(String)];
  } catch {
    return [];
  }
}

export function usePins(project: string): [string[][], (keys: string[]) => void] {
  const storageKey = `stepwatch-pins:${location.pathname}:${project}`;
  const kept = () => (localStorage.getItem(storageKey) ?? "").split("\n").filter(Boolean);
  const shared = useLocation().parameters.getAll("pin");
  const pins = [...new Set([...kept(), ...shared])];
  useEffect(() => {
    if (pins.length > shared.length) change({ pin: pins });
  });
  const toggle = (keys: string[]) => {
    const pin = JSON.stringify(keys);
    const toggled = (all: string[]) =>
      pins.includes(pin) ? all.filter((other) => other !== pin) : [...all, pin];
    localStorage.setItem(storageKey, toggled(kept()).join("\n"));
    change({ pin: toggled(pins) });
  };
  return [pins.flatMap(keysIn), toggle];
}
