import { useLayoutEffect, useState } from "preact/hooks";

/** A value that components can follow. */
export function createStore<Value>(initial: Value) {
  let value = initial;
  const listeners = new Set<(value: Value) => void>();
  return {
    get: () => value,
    set(next: Value) {
      value = next;
      for (const listener of listeners) listener(next);
    },
    useValue(): Value {
      const [, listener] = useState(value);
      useLayoutEffect(() => {
        listeners.add(listener);
        listener(value);
        return () => void listeners.delete(listener);
      }, []);
      return value;
    },
  };
}
