// The map at the end of a bundle, which leads from its lines to the user's.

export const MAP_COMMENT = '//# sourceMappingURL=data:application/json;base64,';

export interface SourceMap {
  /** The names of the user's files, with no folders. A package's file has an empty one. */
  sources: string[];
  mappings: string;
}
