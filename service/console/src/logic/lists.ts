export const sum = <T>(items: readonly T[], value: (item: T) => number | string): number =>
  items.reduce((total, item) => total + Number(value(item)), 0);

export const distinct = <T>(items: T[]): T[] => [...new Set(items)];

/** A list with at least one item. */
export type Some<T> = [T, ...T[]];

/** The items that share a key, in the order in which the keys first come. */
export function groups<T>(items: T[], keyOf: (item: T) => string): Some<T>[] {
  const byKey = new Map<string, Some<T>>();
  for (const item of items) {
    const group = byKey.get(keyOf(item));
    if (group) group.push(item);
    else byKey.set(keyOf(item), [item]);
  }
  return [...byKey.values()];
}
