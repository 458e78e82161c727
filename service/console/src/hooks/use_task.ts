import { useEffect, useReducer } from "react";
import { UNSEEN, type WatchedTask, withEvent } from "../logic/watched_task";
import { watchTask } from "../server/task_events";

/** Follows a task. Give the component the id as its `key`, so that another task starts afresh. */
export function useTask(id: string): WatchedTask {
  const [watched, onEvent] = useReducer(withEvent, UNSEEN);
  useEffect(() => {
    const leaving = new AbortController();
    void watchTask(id, onEvent, leaving.signal);
    return () => leaving.abort();
  }, [id]);
  return watched;
}
