import type { RefObject } from "preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";

export function useWidth(element: RefObject<HTMLElement | null>): number {
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    if (!element.current) return;
    const observer = new ResizeObserver(([entry]) =>
      setWidth(Math.floor(entry?.contentRect.width ?? 0)),
    );
    observer.observe(element.current);
    return () => observer.disconnect();
  }, [element]);
  return width;
}

export function useIsVisible(element: RefObject<HTMLElement | null>): boolean {
  const [isVisible, setVisible] = useState(false);
  useEffect(() => {
    if (!element.current) return;
    const observer = new IntersectionObserver(
      (entries) => setVisible(entries.at(-1)?.isIntersecting ?? false),
      {
        rootMargin: "120px",
      },
    );
    observer.observe(element.current);
    return () => observer.disconnect();
  }, [element]);
  return isVisible;
}

export function useTitle(title: string) {
  useEffect(() => {
    document.title = `${title} · stepwatch`;
  }, [title]);
}

/** Scrolls to the element whenever `reason` becomes another one, unless that is null. */
export function useScrollTo(
  element: RefObject<HTMLElement | null>,
  reason: string | null,
  block: ScrollLogicalPosition,
) {
  useEffect(() => {
    if (reason !== null) element.current?.scrollIntoView({ block });
  }, [element, reason, block]);
}
